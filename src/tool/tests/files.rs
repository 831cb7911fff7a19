//! Reading, editing, listing and searching.

use std::fs;

use super::*;

async fn edit(before: &[u8], old: &str, new: &str, all: bool) -> Result<Vec<u8>, String> {
    let fixture = Fixture::new(SandboxKind::Local);
    fixture.put("file", before);
    let arguments = json!({"path": "file", "old_string": old, "new_string": new, "replace_all": all});
    let said = call(&fixture, "edit_file", arguments).await;
    let after = fs::read(fixture.file("file")).unwrap();
    assert!(said.is_ok() || after == before);
    said.map(|_| after)
}

#[tokio::test]
async fn t3_an_edit_keeps_every_other_byte() {
    let cases: [(&[u8], &str, &str, &[u8]); 10] = [
        (b"\xEF\xBB\xBFone\r\ntwo\r\n\xFF\xFE", "one", "1", b"\xEF\xBB\xBF1\r\ntwo\r\n\xFF\xFE"),
        (b"a\r\nb\r\nc\r\n", "a\nb\n", "a\nnew\nb\n", b"a\r\nnew\r\nb\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", b"A\r\nb\nc\r\nD\n"),
        (b"a\nb\r\nc\n", "b", "b\nb2", b"a\nb\r\nb2\r\nc\n"),
        (b"a\r\nb\r\nc", "\nb", "", b"a\r\nc"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "a\n", "a\r\nx\r\n", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        ("caf\u{e9}\rx".as_bytes(), "\u{e9}", "\u{e8}", "caf\u{e8}\rx".as_bytes()),
    ];
    for (before, old, new, after) in cases {
        assert_eq!(edit(before, old, new, false).await.unwrap(), after, "{old:?} to {new:?}");
    }
    assert_eq!(edit(b"x\r\nx\n", "x", "y\nz", true).await.unwrap(), b"y\r\nz\r\ny\nz\n");
}

#[tokio::test]
async fn an_edit_that_cannot_apply_says_how_to_mend_it() {
    for (old, hint) in [
        ("same", "occurs 2 times (at line 1, 3)"),
        ("aa", "occurs 2 times"),
        ("    indented", "Its first line is at line 2"),
        ("absent", "Read the file again"),
        ("", "use write_file"),
        ("new", "are the same"),
    ] {
        let fault = edit(b"same\n\tindented\nsame aaa\n", old, "new", false).await.unwrap_err();
        assert!(fault.contains(hint), "{fault}");
    }
}

#[tokio::test]
async fn a_file_is_read_in_bounded_pages() {
    let fixture = Fixture::new(SandboxKind::Local);
    let read = async |arguments| call(&fixture, "read_file", arguments).await;
    let wrote = call(&fixture, "write_file", json!({"path": "a", "content": "\u{FEFF}1\r\n2\n3"})).await;
    assert_eq!(wrote.unwrap(), "Wrote 9 bytes to a.");
    assert_eq!(read(json!({"path": "a"})).await.unwrap(), "1\n2\n3");
    assert_eq!(
        read(json!({"path": "a", "limit": 2})).await.unwrap(),
        "1\n2\n[lines 1-2 of 3; go on with offset 3]"
    );
    assert_eq!(read(json!({"path": "a", "offset": 3})).await.unwrap(), "3\n[lines 3-3 of 3]");
    assert_eq!(
        read(json!({"path": "a", "offset": 4})).await.unwrap_err(),
        "offset 4 is past the end: a has 3 lines"
    );

    fixture.put("wide", format!("{}\nnext\n", "語".repeat(100_000)));
    let page = read(json!({"path": "wide"})).await.unwrap();
    assert!(page.len() < 41_000 && page.ends_with("語\n[lines 1-1 of 2; go on with offset 2]"));
    fixture.put("binary", b"a\0b");
    assert!(read(json!({"path": "binary"})).await.unwrap_err().contains("is binary"));
    assert!(read(json!({"path": "absent"})).await.unwrap_err().contains("No such file"));
}

#[tokio::test]
async fn grep_and_list_files_report_in_order_and_say_when_they_stop() {
    let fixture = Fixture::new(SandboxKind::Local);
    let grep = async |arguments| call(&fixture, "grep", arguments).await;
    fixture.put("z.rs", b"\xFF needle\r\n");
    fixture.put("src/a.rs", "hay\nNeedle\n");
    fixture.put("binary.rs", "needle\n\0");
    fixture.put("many.txt", "needle\n".repeat(300));
    let found = grep(json!({"pattern": "needle$", "glob": "*.rs", "ignore_case": true})).await;
    assert_eq!(found.unwrap(), "src/a.rs:2:Needle\nz.rs:1:\u{FFFD} needle");
    let found = grep(json!({"pattern": "needle", "path": "many.txt"})).await.unwrap();
    assert!(
        found.ends_with(
            "many.txt:200:needle\n[stopped after 200 results; narrow the request to see the rest]"
        )
    );
    assert_eq!(grep(json!({"pattern": "absent"})).await.unwrap(), "No matches.");
    assert!(grep(json!({"pattern": "f("})).await.unwrap_err().contains("unclosed group"));
    assert_eq!(
        call(&fixture, "list_files", json!({})).await.unwrap(),
        "binary.rs\nmany.txt\nsrc/\nsrc/a.rs\nz.rs"
    );
}
