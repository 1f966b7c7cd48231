# A team reviews each pull request, and keeps its findings in one comment there.
# Copy this to .github/workflows/. In the repository's settings, add the secrets ANTHROPIC_API_KEY
# and OPENAI_API_KEY, and the variable SWARM_SOURCE: where pip finds swarm, as git+URL@COMMIT.
name: Review

on: pull_request

permissions:
  contents: read
  pull-requests: write

# One review of a pull request at a time, so that two never both add the first comment.
concurrency:
  group: review-${{ github.event.number }}
  cancel-in-progress: true

jobs:
  review:
    # A fork's pull request gets neither the secrets nor a token that may write.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the reviewers compare with the base branch
          persist-credentials: false # and are not given the token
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
      - name: Review
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CODEX_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: >
          swarm run --team review --timeout 20m --format json
          --prompt "Review this branch against origin/$GITHUB_BASE_REF."
          > "$RUNNER_TEMP/run.json"
      - name: Post the report
        if: ${{ !cancelled() }} # a run that failed or ran out of time has one too
        env:
          GH_TOKEN: ${{ github.token }}
          PR: ${{ github.event.number }}
        run: |
          id=$(jq --exit-status .id "$RUNNER_TEMP/run.json")
          swarm report --run "$id" --pr "$PR"
