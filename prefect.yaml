# The deployments, for `prefect deploy --all` and for `rehearing schedule`. See docs/schedule.md.
# Prefect stores and shows all of this in clear, so secrets belong in the worker's environment.
name: rehearing

# A run starts in an empty folder. This step finds the flows in the worker's own Rehearing.
pull:
  - rehearing_cli.project_path.enter: {}

deployments:
  - name: weekly
    description: Replay a sample against the config's targets, or else against the baseline itself.
    entrypoint: flows.weekly.weekly
    work_pool:
      name: rehearing
    schedules:
      - slug: weekly
        cron: "0 10 * * 1"
        timezone: UTC
    # A machine that was off for three weeks has three late runs, and one is enough.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW

  - name: upgrade
    description: Name configured versions in `targets`, or a new model on a configured endpoint in `model`.
    entrypoint: flows.upgrade.upgrade
    work_pool:
      name: rehearing
    concurrency_limit:
      limit: 1
      collision_strategy: ENQUEUE
