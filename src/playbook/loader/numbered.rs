//! A list whose numbers need not start at 0, because a deferred include has a range of its own.

use std::ops::{Index, IndexMut};

pub struct Numbered<T> {
    first: usize,
    pub items: Vec<T>,
}

impl<T> Numbered<T> {
    pub fn starting_at(first: usize) -> Self {
        Self { first, items: Vec::new() }
    }

    /// Returns the number that the next item gets.
    pub fn end(&self) -> usize {
        self.first + self.items.len()
    }

    pub fn push(&mut self, item: T) {
        self.items.push(item);
    }

    /// Returns the items from this number on.
    pub fn since(&mut self, number: usize) -> &mut [T] {
        &mut self.items[number - self.first..]
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (usize, &T)> {
        (self.first..self.end()).zip(&self.items)
    }
}

impl<T> Index<usize> for Numbered<T> {
    type Output = T;

    fn index(&self, number: usize) -> &T {
        &self.items[number - self.first]
    }
}

impl<T> IndexMut<usize> for Numbered<T> {
    fn index_mut(&mut self, number: usize) -> &mut T {
        &mut self.items[number - self.first]
    }
}
