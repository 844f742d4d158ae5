//! Opens a saved plan or a run's log, and says plainly what is wrong with one that is damaged.

use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Document, SavedPlan, log};
use crate::limits::STORED_BYTES;
use crate::source::{InputError, inputs};

pub enum Stored {
    Plan(Box<SavedPlan>),
    Log(Box<Document>),
}

/// What every stored file starts with.
#[derive(Deserialize)]
struct Label {
    format: String,
    version: u32,
}

impl Stored {
    pub fn open(path: &Path) -> Result<Self, InputError> {
        let name = path.display();
        let bytes = read(path).map_err(|error| inputs::unreadable(&name, &error))?;
        let unrecognised = || {
            InputError::new(format!("{name} is not a saved plan or the log of a run"))
                .hint("`enlist plan --out FILE` saves a plan")
        };
        if !starts_as_stored(&bytes) {
            return Err(unrecognised());
        }
        let Label { format, version } = first_value(&bytes, path)?;
        let newest = match format.as_str() {
            SavedPlan::FORMAT => SavedPlan::VERSION,
            log::FORMAT => log::VERSION,
            _ => return Err(unrecognised()),
        };
        if version > newest {
            let error = format!(
                "{name} has format version {version}, but this enlist reads only up to version {newest}"
            );
            return Err(InputError::new(error).hint("use the newer enlist that wrote it"));
        }
        Ok(match format.as_str() {
            SavedPlan::FORMAT => Self::Plan(first_value(&bytes, path)?),
            _ => Self::Log(log::read(first_value(&bytes, path)?, &bytes).into()),
        })
    }

    pub fn into_document(self) -> Document {
        match self {
            Self::Plan(plan) => plan.report,
            Self::Log(document) => *document,
        }
    }
}

/// A device or some large file of another kind is refused at once, by its first bytes.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut start) = (inputs::open(path)?, Vec::new());
    file.by_ref().take(64).read_to_end(&mut start)?;
    if !starts_as_stored(&start) {
        return Ok(start);
    }
    if path.metadata()?.len() > STORED_BYTES {
        return Err(inputs::too_large(STORED_BYTES));
    }
    inputs::read_at_most(start.as_slice().chain(file), STORED_BYTES)
}

fn starts_as_stored(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().starts_with(b"{")
}

fn first_value<T: DeserializeOwned>(bytes: &[u8], path: &Path) -> Result<T, InputError> {
    T::deserialize(&mut serde_json::Deserializer::from_slice(bytes)).map_err(|error| {
        let name = path.display();
        let message = if error.is_eof() {
            format!("{name} is truncated after {} bytes", bytes.len())
        } else {
            format!("{name} is damaged, or is not a saved plan or a log: {error}")
        };
        InputError::new(message).hint("copy it again, or make a new plan")
    })
}
