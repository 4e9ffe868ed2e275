//! Sorts the crate's own short lists.

/// Stable. With one type of key, one sort is compiled for all lists.
pub(crate) fn sort_by_number<T>(items: &mut [T], key: impl Fn(&T) -> u128) {
    items.sort_by_cached_key(key)
}
