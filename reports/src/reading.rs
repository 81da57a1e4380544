//! Reads a saved result. It takes any text, and gives the whole result or says why the text is none.

use serde_json::Value;

use crate::SavedResult;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not whole JSON: {0}")]
    Syntax(#[source] serde_json::Error),
    #[error("it is not a result of spp, as it has no `format` number; save one with `spp run FILE --json`")]
    Foreign,
    #[error("it has format {0}, and this spp reads format {own}", own = SavedResult::FORMAT)]
    Format(u64),
    #[error("it is not a result of spp, or it is damaged: {0}")]
    Damaged(#[source] serde_json::Error),
    #[error("it is damaged: {0} has a negative time")]
    NegativeTime(String),
}

impl SavedResult {
    /// Fields that this version does not know are passed over.
    pub fn read(text: &str) -> Result<SavedResult, ReadError> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let json: Value = serde_json::from_str(text).map_err(ReadError::Syntax)?;
        let format = json["format"].as_u64().ok_or(ReadError::Foreign)?;
        if format != u64::from(SavedResult::FORMAT) {
            return Err(ReadError::Format(format));
        }
        // From the text again, so that an error has its line and column.
        let result: SavedResult = serde_json::from_str(text).map_err(ReadError::Damaged)?;
        for candidate in result.parts().flat_map(|(_, part)| &part.candidates) {
            let phases = [candidate.predicted, candidate.measured].into_iter().flatten();
            let steps = candidate.steps.iter().flat_map(|step| [step.predicted, step.measured]).flatten();
            if phases.flat_map(|p| [p.startup, p.prepare, p.run]).chain(steps).any(|seconds| seconds < 0.0) {
                return Err(ReadError::NegativeTime(candidate.place.clone()));
            }
        }
        Ok(result)
    }
}
