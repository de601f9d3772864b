//! Times commands on the device.

use ash::vk::{self, PipelineStageFlags as Stage};

use super::pool::Pool;
use crate::Result;

impl Pool {
    /// Runs `record`'s commands for each number below `count`, one after another, and returns the seconds that each run took on the device.
    pub(super) fn time(
        &self,
        count: u32,
        record: impl Fn(vk::CommandBuffer, usize),
    ) -> Result<Vec<f64>> {
        let (device, shared) = (&self.device, &self.device.0);
        if shared.timestamp_bits == 0 {
            return Err(shared
                .profile
                .unsuited("its queue has no timestamps".into()));
        }
        let info = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::TIMESTAMP)
            .query_count(count + 1);
        let mut ticks = vec![0u64; count as usize + 1];
        // SAFETY: each query is reset, written once and read after the wait, into a slot of its own.
        unsafe {
            let pool = device.own(
                shared.raw.create_query_pool(&info, None),
                ash::Device::destroy_query_pool,
            )?;
            self.submit(|commands| {
                shared
                    .raw
                    .cmd_reset_query_pool(commands, pool.raw, 0, count + 1);
                for query in 0..=count {
                    shared.raw.cmd_write_timestamp(
                        commands,
                        Stage::BOTTOM_OF_PIPE,
                        pool.raw,
                        query,
                    );
                    if query < count {
                        record(commands, query as usize);
                        device.barrier(commands);
                    }
                }
            })?;
            shared.raw.get_query_pool_results(
                pool.raw,
                0,
                &mut ticks,
                vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT,
            )?;
        }
        let elapsed = |pair: &[u64]| {
            pair[1].wrapping_sub(pair[0]) & (u64::MAX >> (64 - shared.timestamp_bits))
        };
        Ok(ticks
            .windows(2)
            .map(|pair| elapsed(pair) as f64 * shared.nanoseconds_per_tick * 1e-9)
            .collect())
    }
}
