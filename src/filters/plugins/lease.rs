//! Keeps workers out of a codec whose library may be unloaded.
//!
//! HDF5 closes its plug-ins as it shuts down, and a program may close one once it has unregistered or replaced its
//! filter. Holding a plug-in open instead would keep libhdf5 loaded too, and with it the program's files.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::filters::error::CodecError;
use crate::filters::filter::{Encoding, Plugin, Traits};
use crate::filters::workers;
use crate::sys::bytes::Buffer;

/// One library's permission to run the codecs of its filters. It counts how often that has ended.
#[derive(Default)]
pub struct Lease(Arc<AtomicU64>);

impl Lease {
    pub(super) fn grant(&self, plugin: Box<dyn Plugin>) -> Arc<dyn Plugin> {
        Arc::new(Leased { plugin, ends: self.0.clone(), granted_after: self.0.load(SeqCst) })
    }

    /// Every plug-in that has been granted so far fails from now on. Returns when no worker is in one.
    pub fn end(&self) {
        self.0.fetch_add(1, SeqCst);
        if Arc::strong_count(&self.0) > 1 {
            workers::wait_for_running_tasks();
        }
    }
}

#[derive(Debug)]
struct Leased {
    plugin: Box<dyn Plugin>,
    ends: Arc<AtomicU64>,
    granted_after: u64,
}

impl Leased {
    fn plugin(&self) -> Result<&dyn Plugin, CodecError> {
        if self.ends.load(SeqCst) == self.granted_after { Ok(&*self.plugin) } else { Err(CodecError::FilterGone) }
    }
}

impl Plugin for Leased {
    fn decode(&self, stored: &[u8], plain: &mut [u8], scratch: &mut Buffer) -> Result<(), CodecError> {
        self.plugin()?.decode(stored, plain, scratch)
    }

    fn encode(&self, plain: &[u8], stored: &mut Buffer, scratch: &mut Buffer) -> Result<Encoding, CodecError> {
        self.plugin()?.encode(plain, stored, scratch)
    }

    fn traits(&self) -> Traits {
        self.plugin.traits()
    }
}
