//! Every `repr(C)` struct of the library has the layout of its twin in the kernels: the same scalars at the same
//! offsets, and each field that both name at the same place.

use std::collections::HashMap;
use std::path::PathBuf;

use regex::Regex;

/// The kernel's name, where it is another. A twin may hold more, before and after the fields that they share.
const TWINS: [(&str, &str, &str); 4] = [
    ("contraction.rs", "Argument", "Contraction"),
    ("contraction.rs", "IndexArgument", "Index"),
    ("channels_last.rs", "Fields", "Copy"),
    ("recurrence.rs", "Header", "Step"),
];

struct Field {
    name: String,
    element: String,
    lengths: Vec<String>,
}

type Declarations = Vec<(String, Vec<Field>)>;

struct Struct {
    file: PathBuf,
    name: String,
    fields: Vec<Field>,
}

#[derive(Default)]
struct Language {
    structs: Vec<Struct>,
    constants: HashMap<String, usize>,
}

#[derive(Default)]
struct Layout {
    /// The offset and the bytes of each, and whether it is a float.
    scalars: Vec<(usize, usize, bool)>,
    fields: Vec<(String, usize)>,
    bytes: usize,
    alignment: usize,
}

fn matches(pattern: &str, text: &str) -> Vec<Vec<String>> {
    let groups = |found: regex::Captures| found.iter().skip(1).flatten().map(|it| it.as_str().to_owned()).collect();
    Regex::new(pattern).unwrap().captures_iter(text).map(groups).collect()
}

fn read(extensions: &[&str], constant: &str, structs: fn(&str) -> Declarations) -> Language {
    let (mut language, comment) = (Language::default(), Regex::new("//.*").unwrap());
    for file in walkdir::WalkDir::new("src").into_iter().map(|entry| entry.unwrap().into_path()) {
        let is_read = extensions.iter().any(|extension| file.extension().is_some_and(|it| it == *extension));
        if !is_read || file.starts_with("src/capi") || file.starts_with("src/backend") {
            continue;
        }
        let text = comment.replace_all(&std::fs::read_to_string(&file).unwrap(), "").into_owned();
        language.constants.extend(matches(constant, &text).into_iter().map(|m| (m[0].clone(), m[1].parse().unwrap())));
        let found = structs(&text).into_iter().map(|(name, fields)| Struct { file: file.clone(), name, fields });
        language.structs.extend(found);
    }
    language
}

fn rust_structs(text: &str) -> Declarations {
    let field = |m: Vec<String>| Field {
        name: m[0].clone(),
        element: m[1].clone(),
        lengths: matches(r"; ([^\]]+)\]", &m[2]).concat(),
    };
    let fields = |body| matches(r"(\w+): \[*(\w+)([^,]*),", body).into_iter().map(field).collect();
    matches(r"#\[repr\(C\)\][^{]*struct (\w+) \{([^}]*)\}", text)
        .iter()
        .map(|m| (m[0].clone(), fields(&m[1])))
        .collect()
}

fn kernel_structs(text: &str) -> Declarations {
    let declared = |m: Vec<String>| {
        let field = |it: Vec<String>| Field {
            name: it[0].clone(),
            element: m[0].clone(),
            lengths: matches(r"\[([^\]]+)\]", &it[1]).concat(),
        };
        matches(r"(\w+)((?:\[[^\]]+\])*)", &m[1]).into_iter().map(field).collect::<Vec<_>>()
    };
    let fields = |body| matches(r"(\w+) ([^;]+);", body).into_iter().flat_map(declared).collect();
    matches(r"typedef struct \{([^}]*)\} (\w+);", text).iter().map(|m| (m[1].clone(), fields(&m[0]))).collect()
}

impl Language {
    /// Of the structs with this name, the one whose path has most in common with the file's.
    fn find(&self, name: &str, near: &Struct) -> &Struct {
        let common = |it: &&Struct| {
            it.file
                .as_os_str()
                .as_encoded_bytes()
                .iter()
                .zip(near.file.as_os_str().as_encoded_bytes())
                .take_while(|(a, b)| a == b)
                .count()
        };
        let named = self.structs.iter().filter(|it| it.name == name);
        named.max_by_key(common).unwrap_or_else(|| panic!("{}: no struct {name}", near.file.display()))
    }

    fn number(&self, text: &str) -> usize {
        match text.split_once(" - ") {
            Some((left, right)) => self.number(left) - self.number(right),
            // The iterators' rank is a define. They are not mirrored, so any will do.
            None if text == "ITERATOR_RANK" => 2,
            None => text.parse().unwrap_or_else(|_| self.constants[text]),
        }
    }

    fn layout(&self, of: &Struct) -> Layout {
        let scalar =
            |bytes, is_float| Layout { scalars: vec![(0, bytes, is_float)], fields: vec![], bytes, alignment: bytes };
        let mut whole = Layout::default();
        for Field { name, element, lengths } in &of.fields {
            let element = match element.as_str() {
                "u8" | "uchar" => scalar(1, false),
                "u16" | "ushort" => scalar(2, false),
                "u32" | "i32" | "uint" | "int" => scalar(4, false),
                "u64" | "i64" | "usize" | "ulong" | "long" => scalar(8, false),
                "f32" | "float" => scalar(4, true),
                other => self.layout(self.find(other, of)),
            };
            whole.alignment = whole.alignment.max(element.alignment);
            whole.bytes = whole.bytes.next_multiple_of(element.alignment);
            whole.fields.push((name.clone(), whole.bytes));
            for _ in 0..lengths.iter().map(|length| self.number(length)).product() {
                whole
                    .scalars
                    .extend(element.scalars.iter().map(|&(at, bytes, float)| (whole.bytes + at, bytes, float)));
                whole.bytes += element.bytes;
            }
        }
        Layout { bytes: whole.bytes.next_multiple_of(whole.alignment), ..whole }
    }
}

#[test]
fn each_mirrors_the_kernels_own() {
    let rust = read(&["rs"], r"const (\w+): usize = (\d+);", rust_structs);
    let kernels = read(&["cl", "h"], r"(?m)^#define (\w+) (\d+)\s*$", kernel_structs);
    assert!(rust.structs.len() > 15);
    for ours in &rust.structs {
        let renamed = TWINS.iter().find(|(file, name, _)| ours.file.ends_with(file) && ours.name == *name);
        let (what, twin) =
            (format!("{} in {}", ours.name, ours.file.display()), renamed.map_or(&*ours.name, |it| it.2));
        let (ours, theirs) = (rust.layout(ours), kernels.layout(kernels.find(twin, ours)));
        let offset_of = |name: &String| theirs.fields.iter().find(|(other, _)| other == name).map(|(_, at)| *at);
        let start = offset_of(&ours.fields[0].0).unwrap_or(0);
        let is_part = start > 0 || twin == "Step";
        let shared = theirs.scalars.iter().filter(|it| it.0 >= start && (!is_part || it.0 < start + ours.bytes));
        assert_eq!(
            ours.scalars,
            shared.map(|&(at, bytes, float)| (at - start, bytes, float)).collect::<Vec<_>>(),
            "{what}"
        );
        for (name, at) in &ours.fields {
            assert!(offset_of(name).is_none_or(|theirs| theirs == start + at), "{name} of {what} lies elsewhere");
        }
    }
}
