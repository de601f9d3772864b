//! The value of `--spirv-ext`.

use std::str::FromStr;

/// Every extension that a translated module can need. They are all Khronos's.
const USED: [&str; 3] = [
    "SPV_KHR_bfloat16",
    "SPV_KHR_cooperative_matrix",
    "SPV_KHR_vulkan_memory_model",
];

/// The SPIR-V extensions that a module may use. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extensions(Option<Vec<String>>);

impl Extensions {
    pub(super) fn names(&self) -> Option<&[String]> {
        self.0.as_deref()
    }
}

/// As `llc` reads it: nothing is allowed but by `all`, `khr` or `+NAME`, and `-NAME` overrules the first two.
impl FromStr for Extensions {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let (mut has_all, mut allowed, mut forbidden) = (false, Vec::new(), Vec::new());
        for item in list
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
        {
            match item.split_at_checked(1) {
                _ if item == "all" || item.eq_ignore_ascii_case("khr") => has_all = true,
                Some(("+", name)) if name.starts_with("SPV_") => allowed.push(name),
                Some(("-", name)) if name.starts_with("SPV_") => forbidden.push(name),
                _ => return Err(format!("'{item}' is not all, khr, +SPV_NAME or -SPV_NAME")),
            }
        }
        if let Some(name) = forbidden.iter().find(|name| allowed.contains(name)) {
            return Err(format!("{name} is both allowed and forbidden"));
        }
        let names = USED
            .into_iter()
            .filter(|name| (has_all || allowed.contains(name)) && !forbidden.contains(name));
        Ok(Self(Some(names.map(String::from).collect())))
    }
}
