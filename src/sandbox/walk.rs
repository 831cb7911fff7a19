//! Listing and searching a workspace as git would see it.
//!
//! The `ignore` crate's own walker opens paths with the daemon's full rights, and a `.gitignore` that
//! is a FIFO would hang it. So only its matcher is used here, and every file goes through [`Files`].

use std::{
    collections::VecDeque,
    ops::ControlFlow,
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use cap_std::fs::FileType;
use globset::{GlobBuilder, GlobMatcher};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{SearcherBuilder, sinks::Lossy};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    Found, MatchingLine, SandboxError, Search, Selection,
    files::{Files, MAX_FILE_BYTES, classify},
};

const MAX_ENTRIES: usize = 500_000;
const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_IGNORE_FILE_BYTES: u64 = 256 * 1024;
const MAX_LINE_BYTES: usize = 400;

pub(super) fn list(
    files: &Files,
    selection: &Selection,
    limit: usize,
) -> Result<Found<String>, SandboxError> {
    walk(files, selection, limit, |path, kind, found| {
        found.items.push(format!("{}{}", path.display(), if kind.is_dir() { "/" } else { "" }));
    })
}

pub(super) fn search(
    files: &Files,
    search: &Search,
    limit: usize,
) -> Result<Found<MatchingLine>, SandboxError> {
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(search.ignore_case)
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(&search.regex)
        .map_err(|error| {
            SandboxError::Invalid(format!("the pattern is not a valid regular expression: {error}"))
        })?;
    let mut searcher = SearcherBuilder::new().line_number(true).build();
    walk(files, &search.within, limit, |path, kind, found| {
        if !kind.is_file() {
            return;
        }
        let collect = Lossy(|number, line: &str| {
            let line = line.trim_end_matches(['\r', '\n']);
            let kept = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
            let text = format!("{kept}{}", if kept.len() < line.len() { "…" } else { "" });
            found.items.push(MatchingLine { path: path.display().to_string(), number, text });
            Ok(found.items.len() <= limit)
        });
        let searched = files.read_at_most(path, MAX_FILE_BYTES).and_then(|content| {
            let is_binary = content.contains(&0);
            if is_binary { Ok(()) } else { searcher.search_slice(&matcher, &content, collect) }
        });
        found.skipped += usize::from(searched.is_err());
    })
}

/// Offers `visit` each selected entry, level by level and by name, until it has found over `limit` items.
fn walk<T: Ord>(
    files: &Files,
    selection: &Selection,
    limit: usize,
    mut visit: impl FnMut(&Path, FileType, &mut Found<T>),
) -> Result<Found<T>, SandboxError> {
    let asked = files.relative(&selection.path)?;
    let unreadable = |error| classify("read", &asked, error);
    let kind = files.dir.metadata(&asked).map_err(unreadable)?.file_type();
    let start = files.dir.canonicalize(&asked).map_err(unreadable)?;
    let start = start.strip_prefix(".").unwrap_or(&start);
    let glob = selection.glob.as_deref().map(compile).transpose()?;
    let mut found = Found { items: Vec::new(), truncated: false, skipped: 0 };
    if kind.is_dir() {
        let mut walker = Walker::new(files, start, selection.depth);
        let flow = walker.run(|path, kind| {
            if glob.as_ref().is_none_or(|glob| selects(glob, start, path)) {
                visit(path, kind, &mut found);
            }
            if found.items.len() > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found.truncated = flow.is_break();
        found.skipped += walker.skipped;
    } else {
        visit(start, kind, &mut found);
    }
    found.truncated |= found.items.len() > limit;
    found.items.truncate(limit);
    found.items.sort();
    Ok(found)
}

fn compile(glob: &str) -> Result<GlobMatcher, SandboxError> {
    let built = GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build();
    Ok(built.map_err(|error| SandboxError::Invalid(error.to_string()))?.compile_matcher())
}

fn selects(glob: &GlobMatcher, start: &Path, path: &Path) -> bool {
    let forms = [Some(path), path.strip_prefix(start).ok(), path.file_name().map(Path::new)];
    forms.into_iter().flatten().any(|form| glob.is_match(form))
}

/// The ignore files in force in a folder, outermost first.
#[derive(Clone, Default)]
struct Rules(Vec<Rc<Gitignore>>);

impl Rules {
    /// Adds the ignore file `name` of `folder`. Like git, it passes over a file or a line that it cannot use.
    fn with(mut self, files: &Files, folder: &Path, name: &str) -> Self {
        if let Ok(content) = files.read_at_most(&folder.join(name), MAX_IGNORE_FILE_BYTES) {
            let mut builder = GitignoreBuilder::new(Path::new("/").join(folder));
            for line in String::from_utf8_lossy(&content).trim_start_matches('\u{FEFF}').lines() {
                let _ = builder.add_line(None, line);
            }
            self.0.extend(builder.build().map(Rc::new));
        }
        self
    }

    fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let path = Path::new("/").join(path);
        let mut verdicts = self.0.iter().rev().map(|file| file.matched(&path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

struct Walker<'a> {
    files: &'a Files,
    /// Folders to read, each with its parent's rules and the number of levels left.
    pending: VecDeque<(PathBuf, Rules, usize)>,
    skipped: usize,
}

impl<'a> Walker<'a> {
    fn new(files: &'a Files, start: &Path, depth: Option<usize>) -> Self {
        let above: Vec<&Path> = start.ancestors().skip(1).collect();
        let rules = Rules::default().with(files, Path::new(""), ".git/info/exclude");
        let rules = above.into_iter().rfold(rules, |rules, folder| rules.with(files, folder, ".gitignore"));
        Self { files, pending: [(start.to_owned(), rules, depth.unwrap_or(usize::MAX))].into(), skipped: 0 }
    }

    /// Breaks if `visit` does, or if the tree is too large.
    fn run(&mut self, mut visit: impl FnMut(&Path, FileType) -> ControlFlow<()>) -> ControlFlow<()> {
        let began = Instant::now();
        let mut entries_left = MAX_ENTRIES;
        while let Some((folder, rules, levels)) = self.pending.pop_front() {
            let Ok(listing) = self.files.dir.read_dir(Path::new(".").join(&folder)) else {
                self.skipped += 1;
                continue;
            };
            let named =
                listing.flatten().filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?)));
            let mut entries: Vec<_> = named.take(entries_left).collect();
            entries.sort_by(|one, other| one.0.cmp(&other.0));
            entries_left -= entries.len();
            let rules = rules.with(self.files, &folder, ".gitignore");
            for (name, kind) in entries {
                let path = folder.join(&name);
                if began.elapsed() > MAX_TIME {
                    return ControlFlow::Break(());
                }
                if name != ".git" && !rules.ignore(&path, kind.is_dir()) {
                    visit(&path, kind)?;
                    if kind.is_dir() && levels > 1 {
                        self.pending.push_back((path, rules.clone(), levels - 1));
                    }
                }
            }
            if entries_left == 0 {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }
}
