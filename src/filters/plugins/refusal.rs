//! Why a filter is left to HDF5, in the words of the log.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Unknown,
    NotRegistered,
    OtherFunction,
    MayJump,
    NoCodec,
    Parameters,
    Environment,
    FailedTrial,
    SmallStack,
    SecondCompressor,
    /// This one holds only for writes.
    MayFail,
}

impl Refusal {
    pub fn text(self) -> &'static str {
        match self {
            Self::Unknown => "is lossy or unknown",
            Self::NotRegistered => "is not registered",
            Self::OtherFunction => "is registered with a function that h5tame does not know",
            Self::MayJump => "may throw or jump",
            Self::NoCodec => "has a codec that h5tame cannot call",
            Self::Parameters => "has parameters that may be lossy or invalid",
            Self::Environment => "is steered by environment variables",
            Self::FailedTrial => "has failed a trial",
            Self::SmallStack => "needs a larger stack for its trial",
            Self::SecondCompressor => "follows another compressor",
            Self::MayFail => "fails for data that does not shrink",
        }
    }
}
