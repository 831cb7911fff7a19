//! Programs that are talked to over their standard streams.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::sandbox::{fixture::*, *};

async fn connect(fixture: &Fixture, words: &[&str]) -> Pipes {
    let words = words.iter().map(|word| (*word).to_owned()).collect();
    fixture
        .sandbox()
        .connect(Program { words, variables: [("GIVEN".into(), "yes".into())].into() })
        .await
        .unwrap()
}

#[tokio::test]
async fn a_program_gets_every_byte_and_the_end_of_its_input_and_its_streams_stay_apart() {
    for fixture in Fixture::with_commands() {
        fixture.put("file", "in the workspace\n");
        let script = "cat; cat file >&2; echo $GIVEN > /dev/stderr";
        let Pipes { mut stdin, mut stdout, mut stderr, life: _life } =
            connect(&fixture, &["sh", "-c", script]).await;
        let sent: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
        let (mut echoed, mut remarks) = (Vec::new(), String::new());
        let send = async {
            stdin.write_all(&sent).await?;
            drop(stdin);
            Ok(())
        };

        tokio::try_join!(send, stdout.read_to_end(&mut echoed), stderr.read_to_string(&mut remarks)).unwrap();

        assert!(echoed == sent);
        assert_eq!(remarks, "in the workspace\nyes\n");
    }
}

#[tokio::test]
async fn a_program_that_ignores_its_input_ends_with_its_pipes() {
    for fixture in Fixture::with_commands() {
        let script = format!("{TRACKED} sleep 300 & echo; sleep 300");
        let mut pipes = connect(&fixture, &["sh", "-c", &script]).await;
        pipes.stdout.read_u8().await.unwrap();
        assert!(fixture.processes_remain());

        drop(pipes);

        until(async || !fixture.processes_remain()).await;
    }
}

#[tokio::test]
async fn a_missing_program_is_named_on_stderr() {
    for fixture in Fixture::with_commands() {
        let (mut pipes, mut said) = (connect(&fixture, &["no-such-agent"]).await, String::new());
        pipes.stderr.read_to_string(&mut said).await.unwrap();
        assert!(said.contains("no-such-agent: not found"), "{said}");
    }
}
