//! The parameters of users' kernels, and whether arguments fit them.
//!
//! Drivers describe parameters only for a program built from source, so the description is kept as
//! text beside the binary: a line for each kernel, with tabs between its name and its parameters.

use ocl::ffi;

use super::api::{Kernel, query};
use super::user::UserArgument;
use crate::dtype::DType;
use crate::error::{Result, ensure};

/// What is known about a parameter: each part is empty if the driver does not tell.
pub(super) struct Parameter {
    /// `read`, `write`, `local` or `scalar`.
    role: String,
    element: String,
    name: String,
    /// Whether a missing `const` or `unsigned` was missing in the source too. SPIR-V need not keep them.
    has_qualifiers: bool,
}

pub(super) fn describe(name: &str, kernel: &Kernel) -> String {
    let count = query!(clGetKernelInfo(kernel.raw(), ffi::CL_KERNEL_NUM_ARGS)).get().unwrap_or(0u32);
    let parameters = (0..count).map(|index| {
        let ask = |name| query!(clGetKernelArgInfo(kernel.raw(), index, name));
        let qualifiers = ask(ffi::CL_KERNEL_ARG_TYPE_QUALIFIER).get::<u64>().unwrap_or(0);
        let role = match ask(ffi::CL_KERNEL_ARG_ADDRESS_QUALIFIER).get() {
            Some(ffi::CL_KERNEL_ARG_ADDRESS_GLOBAL) if qualifiers & ffi::CL_KERNEL_ARG_TYPE_CONST == 0 => {
                "write"
            }
            Some(ffi::CL_KERNEL_ARG_ADDRESS_GLOBAL | ffi::CL_KERNEL_ARG_ADDRESS_CONSTANT) => "read",
            Some(ffi::CL_KERNEL_ARG_ADDRESS_LOCAL) => "local",
            Some(_) => "scalar",
            None => "",
        };
        let element = ask(ffi::CL_KERNEL_ARG_TYPE_NAME).text().replace("unsigned ", "u");
        format!("\t{role},{},{}", element.trim_end_matches(['*', ' ']), ask(ffi::CL_KERNEL_ARG_NAME).text())
    });
    format!("{name}{}\n", parameters.collect::<String>())
}

/// Each kernel's name and parameters, with `T` taken as `dtype`.
pub(super) fn parse(
    descriptions: &str,
    dtype: DType,
    has_qualifiers: bool,
) -> impl Iterator<Item = (String, Vec<Parameter>)> {
    descriptions.lines().map(move |line| {
        let mut fields = line.split('\t');
        let name = fields.next().unwrap_or_default().to_owned();
        let parameters = fields.map(|field| {
            let mut parts = field.split(',');
            let [role, element, name] = [(); 3].map(|()| parts.next().unwrap_or_default());
            let element = if element == "T" { dtype.c_name() } else { element };
            Parameter {
                role: role.to_owned(),
                element: element.to_owned(),
                name: name.to_owned(),
                has_qualifiers,
            }
        });
        (name, parameters.collect())
    })
}

/// The scalar type in a built-in type's name: `float` for `float4`. A user's own type has none.
fn built_in(name: &str) -> Option<&str> {
    const SCALARS: [&str; 10] =
        ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double"];
    Some(name.trim_end_matches(|c: char| c.is_ascii_digit())).filter(|scalar| SCALARS.contains(scalar))
}

pub(super) fn check(kernel: &str, parameters: &[Parameter], arguments: &[UserArgument]) -> Result<()> {
    let (wanted, given) = (parameters.len(), arguments.len());
    ensure!(wanted == given, InvalidInput, "the kernel {kernel} takes {wanted} arguments, but got {given}");
    for ((parameter, argument), position) in parameters.iter().zip(arguments).zip(1..) {
        let Parameter { role, element, name, has_qualifiers } = parameter;
        let (dtype, passed, fits) = match *argument {
            UserArgument::Vector { dtype, written: true, .. } => {
                (dtype, "a vector to write", role == "write")
            }
            UserArgument::Vector { dtype, .. } => {
                (dtype, "a vector to read", role == "read" || role == "write" && !has_qualifiers)
            }
            UserArgument::Scalar(scalar) => (scalar.dtype, "a scalar", role == "scalar"),
            UserArgument::Local { dtype, .. } => (dtype, "local memory", role == "local"),
        };
        let expected = match role.as_str() {
            "read" => "a const pointer: pass it with `read`",
            "write" => "a pointer that is not const: pass it with `write`, or declare it const",
            "local" => "a local pointer: pass it with `local_memory`",
            _ => "not a pointer: pass it with `scalar`",
        };
        ensure!(
            fits || role.is_empty(),
            InvalidInput,
            "argument {position} of {kernel} is {passed}, but `{name}` is {expected}"
        );
        let scalar_in = |name| {
            built_in(name).map(|scalar| if *has_qualifiers { scalar } else { scalar.trim_start_matches('u') })
        };
        ensure!(
            scalar_in(element).is_none_or(|scalar| Some(scalar) == scalar_in(dtype.c_name())),
            InvalidInput,
            "argument {position} of {kernel} has the type {}, but `{name}` has the type {element}",
            dtype.name()
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn qualifiers_are_checked_only_where_the_driver_must_report_them() {
        let reading_fits = |parameter: &str, dtype, has_qualifiers| {
            let description = format!("k\t{parameter}");
            let (name, parameters) = parse(&description, dtype, has_qualifiers).next().unwrap();
            check(&name, &parameters, &[UserArgument::Vector { buffer: None, dtype, written: false }]).is_ok()
        };
        for has_qualifiers in [true, false] {
            assert!(reading_fits("read,uint,a", DType::U32, has_qualifiers));
            assert_eq!(reading_fits("write,,", DType::U32, has_qualifiers), !has_qualifiers);
            assert_eq!(reading_fits("read,int,a", DType::U32, has_qualifiers), !has_qualifiers);
            assert!(!reading_fits("read,float,a", DType::U32, has_qualifiers));
            assert!(!reading_fits("scalar,uint,a", DType::U32, has_qualifiers));
        }
    }
}
