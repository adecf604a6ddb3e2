# A server that is already running, with load sent from this machine. Used by -U when no spec is named.
method: local
