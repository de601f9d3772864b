use super::Role;
use std::ops::{Index, IndexMut};

/// One of a contraction's two factors. It indexes whatever has an entry for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Lhs,
    Rhs,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Lhs, Self::Rhs];

    pub fn other(self) -> Self {
        [Self::Rhs, Self::Lhs][self]
    }

    /// The dimensions that only this factor has.
    pub fn role(self) -> Role {
        [Role::M, Role::N][self]
    }
}

impl<T> Index<Side> for [T] {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        &self[side as usize]
    }
}

impl<T> IndexMut<Side> for [T] {
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self[side as usize]
    }
}
