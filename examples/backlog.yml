# A team takes each issue that has the label "swarm", and opens a pull request for it.
# Copy this to .github/workflows/, and commit a swarm.toml that has a `check`. In the repository's
# settings, let Actions create pull requests. Add the secrets ANTHROPIC_API_KEY and OPENAI_API_KEY,
# and the variable SWARM_SOURCE: where pip finds swarm, as git+URL@COMMIT.
name: Backlog

on:
  issues:
    types: [labeled]
  workflow_dispatch:

permissions:
  contents: write
  issues: write
  pull-requests: write
  checks: read
  statuses: read

jobs:
  backlog:
    # The event only wakes the job. swarm reads the issues itself, and asks who has labelled each.
    if: github.event_name != 'issues' || github.event.label.name == 'swarm'
    # One job at a time. Each starts with an empty state folder, and knows which issues were taken
    # by the comments that earlier jobs have left on them.
    concurrency:
      group: backlog
      cancel-in-progress: false
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false # so that no agent finds the token in git's settings
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: "22"
      - name: Install swarm and the agents
        env:
          SWARM_SOURCE: ${{ vars.SWARM_SOURCE }}
        run: |
          pip install "${SWARM_SOURCE:?Set this variable in the settings of the repository}"
          npm install --global @anthropic-ai/claude-code @openai/codex
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0 # for Codex's sandbox
          git config --global user.name 'github-actions[bot]'
          git config --global user.email '41898282+github-actions[bot]@users.noreply.github.com'
      # Add what your project needs for its `setup` and `check` here.
      - name: Take the labelled issues
        env:
          # GitHub does not simply run your other workflows for a pull request that this token opens.
          # To have them run, use a token of your own here.
          GH_TOKEN: ${{ github.token }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CODEX_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: swarm backlog --label swarm
