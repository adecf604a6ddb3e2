//! Locking.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Cleanups must run even after a panic elsewhere, so a poisoned lock is still used.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
