//! Why a task ends without a decision.

use crate::remote::RemoteError;
use crate::render::RenderError;
use crate::source::InputError;
use crate::step::StepId;

#[derive(Debug)]
pub enum Stop {
    Failed(String),
    Input(InputError),
    Unreachable(String),
    /// That step has yet to give an input.
    Unknown(StepId),
    Interrupted,
}

impl Stop {
    /// Whether this is a lost connection whose cause has not been looked for yet.
    pub fn is_disconnect(&self) -> bool {
        matches!(self, Self::Unreachable(why) if *why == RemoteError::Lost.to_string())
    }
}

impl From<RemoteError> for Stop {
    fn from(error: RemoteError) -> Self {
        match error {
            RemoteError::Unreachable(_) | RemoteError::Lost => Self::Unreachable(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<RenderError> for Stop {
    fn from(error: RenderError) -> Self {
        match error {
            RenderError::Invalid(error) | RenderError::Undefined(error) => Self::Input(error),
            RenderError::Unknown(step) => Self::Unknown(step),
        }
    }
}

impl From<InputError> for Stop {
    fn from(error: InputError) -> Self {
        Self::Input(error)
    }
}
