//! A real git repository with a checkout, as a user has one.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

pub struct Repo {
    pub path: PathBuf,
}

impl Repo {
    /// One commit of `files`, on `main`.
    pub fn create(path: PathBuf, files: &[(&str, &str)]) -> Self {
        fs::create_dir_all(&path).unwrap();
        let repo = Self { path };
        repo.git(&["init", "--quiet", "--initial-branch", "main"]);
        repo.commit(files);
        repo
    }

    pub fn write(&self, files: &[(&str, &str)]) {
        for (name, content) in files {
            let path = self.path.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        self.write(files);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", "Work by the user"]);
    }

    /// Runs git, which must succeed, and returns what it printed.
    pub fn git(&self, arguments: &[&str]) -> String {
        let output = Command::new("git")
            .args(["-c", "user.name=Test", "-c", "user.email=test@localhost"])
            .args(arguments)
            .env("GIT_CONFIG_GLOBAL", Path::new("/dev/null"))
            .current_dir(&self.path)
            .output()
            .unwrap();
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Installs a hook of shell source, and returns its path.
    pub fn hook(&self, name: &str, source: &str) -> PathBuf {
        self.write(&[(&format!(".git/hooks/{name}"), &format!("#!/bin/sh\n{source}\n"))]);
        let path = self.path.join(".git/hooks").join(name);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// A file on a DONE task's branch.
    pub fn delivered(&self, task: &Value, file: &str) -> String {
        self.git(&["show", &format!("{}:{file}", task["branch"].as_str().expect("the task has a branch"))])
    }

    /// As the `repo` of a task.
    pub fn json(&self) -> Value {
        json!({"url": self.path})
    }
}
