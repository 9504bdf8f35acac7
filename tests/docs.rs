//! The docs are true: their examples run, and the function reference is the code's.

use crate::live::Servers;
use crate::support::{Session, Shell, finish, is_updating};

/// The text of each fenced block of one language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn the_function_reference_is_current() {
    if is_updating() {
        std::fs::write("docs/functions.md", assay::manual::function_reference()).unwrap();
    }
    assert!(
        std::fs::read_to_string("docs/functions.md").unwrap() == assay::manual::function_reference(),
        "run ASSAY_UPDATE=1 tests/run"
    );
}

#[test]
fn each_function_gives_what_its_example_says() {
    let session = Session::new();
    for doc in assay_udfs::aggregate_docs().chain(assay_udfs::scalar_docs()) {
        assert_eq!(session.lines(&doc.example_query()), [doc.example.1], "{}", doc.name);
        assert!(assay::manual::help(&session.engine, doc.name).unwrap().contains(&doc.syntax()));
    }
}

/// The `sql` blocks of a page run as one script. In its `sh` blocks, each line that uses `assay` runs.
#[test]
fn examples_run() {
    let mut examples = 0;
    for path in glob::glob("docs/*.md").unwrap().map(Result::unwrap).chain(["README.md".into()]) {
        let (page, shell) = (std::fs::read_to_string(&path).unwrap(), Shell::new());
        let sample = page.contains("_URL").then(Servers::with_sample);
        if matches!(sample, Some(None)) {
            continue;
        }
        let environment = sample.iter().flatten().flat_map(|(_, environment)| environment.clone());
        shell.write("page.sql", blocks(&page, "sql").concat());
        let commands = blocks(&page, "sh")
            .into_iter()
            .flat_map(str::lines)
            .map(|line| line.replace("cargo run --release --", "assay"));
        for command in commands.filter(|line| line.contains("assay ")).chain(["assay run page.sql".into()]) {
            let ran = finish(shell.command("bash").args(["-c", &command]).envs(environment.clone()), b"");
            assert!(ran.code < 2, "{}: {command}\n{}", path.display(), ran.stderr);
            examples += 1;
        }
    }
    assert!(examples > 10);
}

#[test]
fn the_quick_start_prints_what_the_readme_shows() {
    let ran = Shell::new().assay(&["run", "sql/quickstart.sql"]);
    assert_eq!(ran.code, 0, "{}", ran.stderr);
    let readme = std::fs::read_to_string("README.md").unwrap();
    assert!(ran.stdout.contains(blocks(&readme, "text")[0]), "{}", ran.stdout);
}

#[test]
fn the_library_example_runs() {
    #[tokio::main]
    async fn main() -> Result<(), assay::Error> {
        let engine = assay::Engine::new(assay::Options::default())?;
        engine.set_variable("path", "sql/data/orders.csv");
        let sql = "CREATE SUITE s ON '${path}' CHECKS (positive CHECK (amount > 0)); RUN s";
        let results = engine.execute(sql).await?;
        assert_eq!(results[0].status, assay::Status::Fail);
        assert_eq!(results[0].batches[0].num_rows(), 1);
        Ok(())
    }
    main().unwrap();
    let (page, here) = (std::fs::read_to_string("docs/library.md").unwrap(), include_str!("docs.rs"));
    assert!(blocks(&page, "rust").concat().lines().all(|line| here.contains(line.trim())));
}

#[test]
fn the_checker_example_runs() {
    #[tokio::main]
    async fn main() -> Result<(), Box<dyn std::error::Error>> {
        use assay::arrow::array::{Int64Array, RecordBatch};
        let engine = assay::Engine::new(assay::Options::default())?;
        engine.execute("CREATE SUITE s CHECKS (positive CHECK (amount > 0))").await?;
        let checker = engine.checker("s").await?;
        let amounts = std::sync::Arc::new(Int64Array::from(vec![5, -1, 7]));
        let verdict = checker.check(&RecordBatch::try_from_iter([("amount", amounts as _)])?).await?;
        let [accepted, rejected] = verdict.split()?;
        assert_eq!((accepted.num_rows(), rejected.num_rows()), (2, 1));
        Ok(())
    }
    main().unwrap();
}

#[test]
fn every_link_leads_somewhere() {
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    for path in glob::glob("docs/*.md").unwrap().map(Result::unwrap).chain(["README.md".into()]) {
        for found in link.captures_iter(&std::fs::read_to_string(&path).unwrap()) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            assert!(target.exists(), "{}: {}", path.display(), &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let page = std::fs::read_to_string(target).unwrap().to_lowercase().replace(['`', ',', ':'], "");
            let mut headings = page.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
            assert!(
                headings.any(|(_, words)| words.replace(' ', "-") == anchor.as_str()),
                "{}: {}",
                path.display(),
                &found[0]
            );
        }
    }
}

#[test]
fn modules_depend_only_on_those_below_them() {
    let page = std::fs::read_to_string("docs/architecture.md").unwrap();
    let layers: Vec<&str> = blocks(&page, "text")[0].lines().collect();
    let layer =
        |module: &str| layers.iter().position(|line| line.split_whitespace().any(|name| name == module));
    let used = regex::Regex::new(r"crate::([a-z_]+)").unwrap();
    for path in glob::glob("src/**/*.rs").unwrap().map(Result::unwrap) {
        let own = path.iter().nth(1).unwrap().to_str().unwrap().trim_end_matches(".rs");
        for other in
            used.captures_iter(&std::fs::read_to_string(&path).unwrap()).filter(|other| &other[1] != own)
        {
            let (own, theirs) = (layer(own), layer(&other[1]));
            assert!(own.is_some() && own < theirs, "{} uses {}", path.display(), &other[1]);
        }
    }
}
