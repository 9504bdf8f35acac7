//! The tests and `pattern`, as scalar functions.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::{
    ColumnarValue, Documentation, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::docs::FunctionDoc;
use crate::missing::Placeholders;
use crate::options::Options;
use crate::pattern::patterns;
use crate::semantic::{SemanticType, TYPES};
use crate::values::test_texts;

static IS_MISSING: FunctionDoc = FunctionDoc::new(
    "is_missing",
    "Whether the value is NULL, NaN, blank or a placeholder; never NULL itself. The placeholders are \
     `NA`, `N/A`, `#N/A`, `<NA>`, `NULL`, `(null)`, `None`, `NaN` and `\\N`, in any case, unless a \
     list is given.",
    ("is_missing(' n/a ')", "true"),
)
.with_options(&["placeholders"]);

static PATTERN: FunctionDoc = FunctionDoc::new(
    "pattern",
    "The shape of the value: a letter of any script becomes `A`, a digit `9`, and all else stays.",
    ("pattern('M64 1se')", "A99 9AA"),
);

#[derive(Debug, Clone, Copy)]
enum Kernel {
    IsMissing,
    Pattern,
    Conforms(&'static SemanticType),
}

impl Kernel {
    fn all() -> impl Iterator<Item = Self> {
        [Self::IsMissing, Self::Pattern].into_iter().chain(TYPES.map(Self::Conforms))
    }

    fn doc(self) -> &'static FunctionDoc {
        match self {
            Self::IsMissing => &IS_MISSING,
            Self::Pattern => &PATTERN,
            Self::Conforms(kind) => &kind.doc,
        }
    }

    fn run(self, values: &ArrayRef, options: &Options) -> Result<ArrayRef> {
        Ok(match self {
            Self::IsMissing => {
                Arc::new(BooleanArray::new(options.placeholders()?.missing_rows(values)?, None))
            }
            Self::Pattern => cast(&patterns(values)?, &DataType::Utf8View)?,
            Self::Conforms(kind) => Arc::new(test_texts(values, |text| kind.conforms(text))?),
        })
    }
}

pub fn docs() -> impl Iterator<Item = &'static FunctionDoc> {
    Kernel::all().map(Kernel::doc)
}

pub fn functions(placeholders: &Placeholders) -> impl Iterator<Item = ScalarUDF> {
    Kernel::all().map(|kernel| {
        ScalarUDF::from(Function {
            kernel,
            placeholders: placeholders.clone(),
            signature: Signature::user_defined(Volatility::Immutable),
            documentation: kernel.doc().for_datafusion(),
        })
    })
}

/// The placeholders that a function goes by, if it is one of these.
pub fn placeholders_of(function: &ScalarUDF) -> Option<&Placeholders> {
    Some(&function.inner().downcast_ref::<Function>()?.placeholders)
}

#[derive(Debug)]
struct Function {
    kernel: Kernel,
    placeholders: Placeholders,
    signature: Signature,
    documentation: Documentation,
}

crate::same_if_same!(Function, |function| (function.kernel.doc().name, &function.placeholders));

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.kernel.doc().name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Options::check_count(self.kernel.doc(), types.len()).map(|()| types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if matches!(self.kernel, Kernel::Pattern) { DataType::Utf8View } else { DataType::Boolean })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let doc = self.kernel.doc();
        let constant = |argument: &ColumnarValue| match argument {
            ColumnarValue::Scalar(value) => Ok(value.clone()),
            ColumnarValue::Array(_) => Err(Options::not_constant(doc)),
        };
        let values: Vec<_> = call.args[1..].iter().map(constant).collect::<Result<_>>()?;
        let options = Options { doc, values: &values, placeholders: &self.placeholders };
        Ok(match &call.args[0] {
            ColumnarValue::Array(array) => ColumnarValue::Array(self.kernel.run(array, &options)?),
            ColumnarValue::Scalar(value) => {
                let result = self.kernel.run(&value.to_array()?, &options)?;
                ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
            }
        })
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }
}
