//! Typed primitives on the Kubernetes API.
