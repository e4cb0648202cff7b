//! `moontide explore` as a command. `cli/tests/explorer` drives its page in a browser.

use crate::support::Folder;

const HOT: &str = "local n = 0 for i = 1, 1e4 do n = n + i end print(n, ...) -- </script>\n";

fn index(page: &str) -> serde_json::Value {
    let (_, rest) = page.split_once(r#"id="index">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn the_page_has_the_source_and_the_compilations_however_the_script_ends() {
    for (ending, status, error) in
        [("", 0, ""), ("error'x'", 1, "moontide: s.lua:2: x\n"), ("os.exit(3)", 3, "")]
    {
        let script = format!("{HOT}{ending}");
        let folder = Folder::with(&[("s.lua", &script)]);
        let outcome = folder.run(&["explore", "s.lua", "one", "-o", "page.html", "--", "-two"]);
        assert_eq!((outcome.status.code(), &*outcome.stderr), (Some(status), error));
        assert_eq!(outcome.stdout, "50005000\tone\t-two\n");
        let index = index(&folder.read("page.html"));
        assert_eq!(index["sources"][0]["text"], script);
        assert_eq!(index["compilations"][0]["title"], "loop in main chunk (s.lua:1)");
    }
}

#[test]
fn wrong_paths_get_one_line_and_harm_nothing() {
    let folder = Folder::with(&[("s.lua", HOT), ("page.html", "old")]);
    for (script, page, message) in [
        ("absent.lua", "page.html", "cannot open absent.lua"),
        ("s.lua", "absent/page.html", "cannot write absent/page.html"),
        ("s.lua", "./s.lua", "would overwrite the script"),
    ] {
        let outcome = folder.run(&["explore", script, "-o", page]).fails_with(message);
        assert_eq!((outcome.stderr.lines().count(), &*outcome.stdout), (1, ""));
    }
    assert_eq!((&*folder.read("s.lua"), &*folder.read("page.html")), (HOT, "old"));
}
