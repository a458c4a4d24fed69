name: noniid
prefect-version: 3.7.7

# Adds the automation that marks a dead worker's run as crashed, if the run has the tag noniid.
build:
  - noniid_flows.dead_runs.add_automation: {}

# The worker imports the installed package, so there is nothing to push or pull.
push: null
pull: []

definitions:
  work_pool: &work_pool
    name: local
    job_variables:
      # Relative paths start where `prefect deploy` ran. A worker's own folder is deleted after each run.
      working_dir: "{{ $PWD }}"
      env:
        PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"

deployments:
  - name: nightly
    description: Regenerates the shards each night. An unchanged source writes nothing.
    entrypoint: noniid_flows.regenerate:regenerate
    parameters:
      recipe: examples/iris.yaml
    schedules:
      - slug: nightly
        cron: "0 3 * * *"
        timezone: UTC
    tags: [noniid]
    concurrency_limit: 1
    work_pool: *work_pool

  - name: sweep
    description: Runs every setting of a sweep, on request.
    entrypoint: noniid_flows.regenerate:regenerate
    parameters:
      recipe: examples/iris-sweep.yaml
    tags: [noniid]
    concurrency_limit: 1
    work_pool: *work_pool
