//! Keeps the buffers and the command buffers of one call for the next.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use ash::vk;

use super::Device;
use super::buffer::{Buffer, Heap, LEAST_BYTES};
use super::commands::Commands;
use crate::{Error, Result};

/// Vulkan promises only 4096 allocations.
const MOST_IDLE_BUFFERS: usize = 1024;
/// Idle memory up to this much is kept, however little the calls use.
const IDLE_BYTES_ALLOWED: u64 = 64 << 20;

pub(super) struct Pool {
    pub device: Device,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By heap, capacity and serial number, each with the time of its return. Since the first that
    /// fits is taken, equal calls get the same buffers.
    idle: BTreeMap<(Heap, u64, u64), (Buffer, u64)>,
    returns: u64,
    lent_bytes: u64,
    most_lent_bytes: u64,
    commands: Vec<Commands>,
}

/// A buffer that goes back to its pool, if that is still there.
pub(super) struct Lease {
    buffer: Option<Buffer>,
    /// The size that was asked for.
    pub bytes: u64,
    pool: Weak<Pool>,
}

impl Pool {
    pub fn new(device: &Device) -> Arc<Self> {
        Arc::new(Self {
            device: device.clone(),
            state: Mutex::default(),
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A buffer whose contents are undefined.
    pub fn lease(self: &Arc<Self>, heap: Heap, bytes: u64) -> Result<Lease> {
        let (capacity, mut state) = (size_class(bytes), self.state());
        let mut fitting = (state.idle).range((heap, capacity, 0)..=(heap, capacity, u64::MAX));
        let key = fitting.next().map(|(&key, _)| key);
        let buffer = match key.and_then(|key| state.idle.remove(&key)) {
            Some((buffer, _)) => buffer,
            None => state.allocate(&self.device, heap, capacity)?,
        };
        state.lent_bytes += capacity;
        state.most_lent_bytes = state.most_lent_bytes.max(state.lent_bytes);
        Ok(Lease {
            buffer: Some(buffer),
            bytes,
            pool: Arc::downgrade(self),
        })
    }

    pub fn upload(self: &Arc<Self>, bytes: &[u8]) -> Result<Lease> {
        let lease = self.lease(Heap::Device, bytes.len() as u64)?;
        self.write(&lease, bytes.len(), |staged| {
            staged.copy_from_slice(bytes);
        })?;
        Ok(lease)
    }

    /// Copies the bytes that `fill` gives to the start of a buffer.
    pub fn write(
        self: &Arc<Self>,
        buffer: &Buffer,
        bytes: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let mut staging = self.lease(Heap::Host, bytes as u64)?;
        fill(&mut staging.mapped()[..bytes]);
        self.submit(|commands| staging.copy_to(commands, buffer, bytes as u64))
    }

    /// Records commands, and runs them once.
    pub fn submit(&self, record: impl FnOnce(vk::CommandBuffer)) -> Result<()> {
        let idle = self.state().commands.pop();
        let mut commands = idle.map_or_else(|| Commands::new(&self.device), Ok)?;
        commands.record(record)?;
        commands.run()?;
        self.state().commands.push(commands);
        Ok(())
    }
}

impl State {
    /// Frees the buffers that have been idle longest first, if calls of ever new sizes have left
    /// more behind than any call has used.
    fn allocate(&mut self, device: &Device, heap: Heap, capacity: u64) -> Result<Buffer> {
        let mut oldest_last: Vec<_> = (self.idle.iter()).map(|(&key, it)| (it.1, key)).collect();
        oldest_last.sort_by(|x, y| y.cmp(x));
        let mut room = IDLE_BYTES_ALLOWED.max(2 * self.most_lent_bytes);
        for (rank, (_, key @ (_, bytes, _))) in oldest_last.into_iter().enumerate() {
            match room.checked_sub(bytes).filter(|_| rank < MOST_IDLE_BUFFERS) {
                Some(rest) => room = rest,
                None => _ = self.idle.remove(&key),
            }
        }
        match Buffer::new(device, heap, capacity) {
            Err(Error::Vulkan(_)) if !self.idle.is_empty() => {
                self.idle.clear();
                Buffer::new(device, heap, capacity)
            }
            outcome => outcome,
        }
    }
}

/// Rounds up by at most an eighth, so that calls of nearby sizes share buffers.
fn size_class(bytes: u64) -> u64 {
    let bytes = bytes.max(LEAST_BYTES);
    bytes.next_multiple_of(1 << (bytes.ilog2() - 3))
}

impl Lease {
    /// Lends its contents to `read`.
    pub fn download<T>(&self, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let pool = (self.pool.upgrade()).unwrap_or_else(|| Pool::new(&self.handle.device));
        let mut staging = pool.lease(Heap::Host, self.bytes)?;
        pool.submit(|commands| self.copy_to(commands, &staging, self.bytes))?;
        Ok(read(&staging.mapped()[..self.bytes as usize]))
    }

    pub fn whole(&self) -> vk::DescriptorBufferInfo {
        self.descriptor(0, self.bytes)
    }
}

impl Deref for Lease {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        self.buffer.as_ref().expect("only `drop` takes the buffer")
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Buffer {
        self.buffer.as_mut().expect("only `drop` takes the buffer")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((pool, buffer)) = self.pool.upgrade().zip(self.buffer.take()) {
            let mut state = pool.state();
            state.lent_bytes -= buffer.capacity;
            state.returns += 1;
            let key = (buffer.heap, buffer.capacity, buffer.handle.serial);
            let time = state.returns;
            state.idle.insert(key, (buffer, time));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ever_new_sizes_leave_a_bounded_amount_behind() {
        let pool = Pool::new(&Device::open().unwrap());
        let sizes = (8..64).map(|step| step << 19);
        sizes.for_each(|bytes| drop(pool.lease(Heap::Device, bytes).unwrap()));
        let idle: u64 = pool.state().idle.keys().map(|key| key.1).sum();
        assert!(
            (1..=IDLE_BYTES_ALLOWED + (32 << 20)).contains(&idle),
            "{idle}"
        );
    }
}
