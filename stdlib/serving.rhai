//! The servers behind an endpoint.
import "internal/serving/pods" as pods;

/// Returns the pods that are running behind the endpoint, or none if it does not say which they are.
fn running(k, endpoint) {
    pods::all(k, endpoint).filter(|pod| pods::is_running(pod))
}

/// Empties each server's prefix cache, and throws unless a trial prompt shows that it is empty then.
fn reset_caches(stack, endpoint) {
    import "internal/identity" as identity;
    import "internal/serving/caches" as caches;
    caches::reset(identity::deployed(stack), endpoint);
}

/// Returns how many replicas the stack's servers have. Prefill servers are not counted.
fn replicas(stack, endpoint) {
    import "internal/serving/workload" as workload;
    workload::replicas(stack, endpoint)
}
