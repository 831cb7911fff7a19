//! What one simple command may run, and whether that plainly destroys something.

use super::script::{Part, Word};

/// Programs that run the command in their arguments.
const WRAPPERS: &str = "
    sudo doas env command builtin exec time nohup nice ionice setsid stdbuf timeout xargs find flock
    chroot busybox strace coproc function";

/// Programs that run text as commands, or change what a later word means.
const EVALUATORS: &str = "eval source . trap alias su ssh watch parallel";
const SHELLS: &str = "sh bash dash zsh ksh ash fish";

const ALWAYS_DESTRUCTIVE: &str = "dd shred wipefs mkfs mke2fs mkswap fdisk sfdisk parted blkdiscard dropdb";
/// Programs that [`Call::is_destructive`] judges by their arguments.
const SOMETIMES_DESTRUCTIVE: &str = "rm git find rsync terraform tofu kubectl docker podman";

const DISKS: [&str; 6] = ["/dev/sd", "/dev/vd", "/dev/xvd", "/dev/nvme", "/dev/mmcblk", "/dev/mapper/"];

/// Beyond this many words after a wrapper, a command is in doubt, and no longer searched.
const MAX_WRAPPED_WORDS: usize = 200;

/// A program and its arguments.
pub(super) struct Call<'a> {
    /// Without its folder.
    pub(super) program: &'a str,
    arguments: &'a [Word],
}

/// The calls that `part` may amount to. A wrapper's options are not known, so any later word may be the program.
pub(super) fn calls(part: &Part) -> impl Iterator<Item = Call<'_>> {
    let words = past_assignments(part);
    let starts = if is_wrapped(words) { MAX_WRAPPED_WORDS } else { 1 };
    (0..words.len().min(starts)).map(move |start| {
        let (program, mut arguments) = (program_name(&words[start]), &words[start + 1..]);
        // git's own options come before the verb that matters.
        while let ("git", Some(option)) =
            (program, arguments.first().filter(|word| word.text.starts_with('-')))
        {
            let has_value = among("-C -c --git-dir --work-tree --namespace", &option.text);
            arguments = arguments.get(1 + usize::from(has_value)..).unwrap_or_default();
        }
        Call { program, arguments }
    })
}

pub(super) fn is_destructive(part: &Part) -> bool {
    let overwrites_disk = part.writes.iter().any(|file| DISKS.iter().any(|disk| file.starts_with(disk)));
    overwrites_disk || calls(part).any(|call| call.is_destructive())
}

/// What `part` uses that hides what it will run.
pub(super) fn doubt(part: &Part) -> Option<String> {
    let words = past_assignments(part);
    let first = words.first()?;
    let is_pattern =
        first.text.contains(['*', '?']) || (first.text.contains('[') && first.text.contains(']'));
    if first.expands || is_pattern {
        return Some("a computed program name".into());
    }
    if is_wrapped(words) && words.len() > MAX_WRAPPED_WORDS {
        return Some(format!("`{}` with very many arguments", first.text));
    }
    calls(part).enumerate().find_map(|(position, call)| {
        let program = call.program;
        let runs_a_file = call.arguments.first().is_some_and(|word| {
            !word.expands && !word.text.starts_with(['-', '+']) && !word.text.starts_with("/dev/")
        });
        // As an argument, `.` is a folder.
        let evaluates = among(EVALUATORS, program) && (position == 0 || program != ".");
        let splits_text =
            matches!(program, "env" | "flock") && call.has_option("Sc", "--split-string --command");
        if evaluates || splits_text || (among(SHELLS, program) && !runs_a_file) {
            return Some(format!("`{program}`"));
        }
        let judged_by_arguments = among(SOMETIMES_DESTRUCTIVE, program) || among(WRAPPERS, program);
        (judged_by_arguments && call.expands()).then(|| format!("`{program}` with computed arguments"))
    })
}

impl Call<'_> {
    pub(super) fn text(&self) -> String {
        self.arguments.iter().fold(self.program.to_owned(), |text, word| text + " " + &word.text)
    }

    pub(super) fn expands(&self) -> bool {
        self.arguments.iter().any(|word| word.expands)
    }

    fn is_destructive(&self) -> bool {
        let verb = self.arguments.first().map_or("", |word| word.text.as_str());
        match (self.program, verb) {
            ("rm", _) => self.has_option("rR", "--recursive"),
            ("find", _) => self.has("-delete"),
            ("rsync", _) => self.any(|text| text.starts_with("--del")),
            ("git", "push") => {
                self.has_option("fd", "--delete --mirror --prune")
                    || self.any(|text| text.starts_with("--force") || text.starts_with(['+', ':']))
            }
            ("git", "reset") => self.has("--hard"),
            ("git", "clean") => self.has_option("f", "--force"),
            ("git", "checkout") => self.has_option("f", "--force") || self.has("."),
            ("git", "restore") => self.has(".") && !self.has("--staged"),
            ("git", "branch") => self.has_option("D", ""),
            ("git", "stash") => self.has("drop clear"),
            ("git", "filter-branch" | "filter-repo") => true,
            ("terraform" | "tofu", _) => self.has("destroy -destroy"),
            ("kubectl", _) => self.has("delete"),
            ("docker" | "podman", _) => self.has("prune"),
            (program, _) => among(ALWAYS_DESTRUCTIVE, program) || program.starts_with("mkfs."),
        }
    }

    fn any(&self, test: impl Fn(&str) -> bool) -> bool {
        self.arguments.iter().any(|word| test(&word.text))
    }

    fn has(&self, words: &str) -> bool {
        self.any(|text| among(words, text))
    }

    /// One of `letters`, alone or in a group such as `-rf`, or one of the `long` options, perhaps abbreviated.
    fn has_option(&self, letters: &str, long: &str) -> bool {
        self.any(|text| match text.strip_prefix('-') {
            None | Some("-") => false,
            Some(name) if name.starts_with('-') => {
                long.split_whitespace().any(|option| option.starts_with(text))
            }
            Some(group) => group.chars().any(|letter| letters.contains(letter)),
        })
    }
}

fn past_assignments(part: &Part) -> &[Word] {
    let is_name = |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || "_+".contains(letter));
    let assigns = |word: &&Word| word.text.split_once('=').is_some_and(|(name, _)| is_name(name));
    &part.words[part.words.iter().take_while(assigns).count()..]
}

fn is_wrapped(words: &[Word]) -> bool {
    words.first().is_some_and(|word| among(WRAPPERS, program_name(word)))
}

fn program_name(word: &Word) -> &str {
    word.text.rsplit('/').next().unwrap_or_default()
}

fn among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
