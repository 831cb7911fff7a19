//! `longhaul work` as the only worker that is left.

use std::time::Duration;

use super::scene::*;
use crate::support::*;

const THIRD_CRASH: &str = "update executions set crashes = 2";
const FIRST_CLAIM_FAILS: &str = "
    create sequence claims_made;
    create function interrupt() returns trigger language plpgsql as $$ begin
        if nextval('claims_made') = 1 then raise admin_shutdown; end if;
        return new;
    end $$;
    create trigger interrupt before update on executions for each row
    when (old.status = 'READY' and new.status = 'RUNNING') execute function interrupt()";

#[tokio::test]
async fn a_batch_finishes_a_dead_workers_task_also_as_a_suspect_and_after_a_claim_that_failed() {
    for trouble in [THIRD_CRASH, FIRST_CLAIM_FAILS] {
        let hold = Hold::new();
        let scene = Scene::scripted(vec![growing_edit().held(&hold), submit("Done.")]).await;
        let (mut daemon, _) = scene.begin().await;
        scene.world.provider.wait_for_request(1).await;
        daemon.kill();
        hold.release();
        sqlx::raw_sql(trouble).execute(&mut scene.world.database.connect().await).await.unwrap();

        let (serve, mut work) = (scene.serve("b"), longhaul(scene.world.dir()));
        work.args(["work", "--max-executions", "1", "--config", "settings.toml", "--data-dir", "b"]);
        work.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let ended = tokio::process::Command::from(work).kill_on_drop(true).output();
        let ended = tokio::time::timeout(Duration::from_secs(60), ended).await.unwrap().unwrap();

        assert!(ended.status.success(), "{ended:?}");
        assert_eq!(scene.count("select count(*) from tasks where status = 'DONE'").await, 1, "{ended:?}");
        assert_eq!(scene.turns(), [0, 0, 1]);
    }
}
