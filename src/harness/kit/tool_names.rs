//! What the tools of Claude Code are called here, so that files written for it work unchanged.

const NAMES: [(&str, &[&str]); 16] = [
    ("Read", &["read_file"]),
    ("NotebookRead", &["read_file"]),
    ("Write", &["write_file"]),
    ("Edit", &["edit_file"]),
    ("MultiEdit", &["edit_file"]),
    ("NotebookEdit", &["edit_file"]),
    ("Glob", &["list_files"]),
    ("LS", &["list_files"]),
    ("Grep", &["grep"]),
    ("Bash", &["shell", "run_code", "process_output", "process_stop"]),
    ("BashOutput", &["process_output"]),
    ("KillShell", &["process_stop"]),
    ("TodoWrite", &["todo_write"]),
    ("Skill", &["skill_load"]),
    ("Task", &["agent_spawn"]),
    ("Agent", &["agent_spawn"]),
];

/// A name that is not Claude Code's stays as it is.
pub(super) fn translate(names: &[impl AsRef<str>]) -> Vec<String> {
    let mut translated = Vec::new();
    for name in names.iter().map(|name| name.as_ref().trim()) {
        let known = NAMES.iter().find(|(theirs, _)| *theirs == name);
        for ours in known.map_or(&[name][..], |(_, ours)| ours) {
            if !translated.iter().any(|earlier| earlier == ours) {
                translated.push((*ours).to_owned());
            }
        }
    }
    translated
}
