# A server that is already in the cluster, with load sent from a Job. Used by -U svc/NAME when no spec is named.
method: existing
