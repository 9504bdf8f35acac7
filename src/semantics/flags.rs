//! The function that says which checks a row has failed.

use std::sync::Arc;

use arrow::array::{Array, AsArray, ListBuilder, StringBuilder};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

pub const FAILED_CHECKS: &str = "failed_checks";

/// Of any number of flags: the names of those that are set, or with no names, whether any is.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Flags {
    pub names: Option<Vec<String>>,
    signature: Signature,
}

impl Flags {
    pub fn function(names: Option<Vec<String>>) -> ScalarUDF {
        // Called volatile so that the optimizer does not copy each test into the filter.
        ScalarUDF::from(Self {
            names,
            signature: Signature::variadic(vec![DataType::Boolean], Volatility::Volatile),
        })
    }
}

impl ScalarUDFImpl for Flags {
    fn name(&self) -> &str {
        if self.names.is_some() { FAILED_CHECKS } else { "any_failed" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.names.is_some() { DataType::new_list(DataType::Utf8, true) } else { DataType::Boolean })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let flags = call
            .args
            .iter()
            .map(|flag| Ok(flag.to_array(call.number_rows)?.as_boolean().clone()))
            .collect::<Result<Vec<_>>>()?;
        let Some(names) = &self.names else {
            let any =
                flags[1..].iter().try_fold(flags[0].clone(), |any, flag| arrow::compute::or(&any, flag))?;
            return Ok(ColumnarValue::Array(Arc::new(any)));
        };
        let set: Vec<_> =
            flags.iter().zip(names).filter(|(flag, _)| !flag.is_empty() && flag.has_true()).collect();
        let mut lists = ListBuilder::new(StringBuilder::new());
        for row in 0..call.number_rows {
            lists.append_value(set.iter().filter(|(flag, _)| flag.value(row)).map(|(_, name)| Some(name)));
        }
        Ok(ColumnarValue::Array(Arc::new(lists.finish())))
    }
}
