"""Create the evidence tables and their views."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

VIEWS = {
    "task_scene": """
        SELECT session_id AS scene_id, scene_name, task_desc, user_input AS init_input, agent_version,
               model_name, prompt_version, tools_version, request_time AS start_time, end_time, status,
               remarks, trace_id, replay_of
        FROM request_session""",
    "tool_trace": """
        SELECT session_id AS trace_id, session_id AS scene_id, call_order AS step_no, tool_name,
               input_params AS args_json, output_summary AS result_json, start_time, end_time,
               latency_ms AS cost_ms, CASE status WHEN 'success' THEN 'ok' ELSE status END AS status,
               error_code AS err_code, error_message AS err_msg, reasoning_summary
        FROM tool_call_log""",
    "step_reasoning": """
        SELECT session_id AS trace_id, session_id AS scene_id, step_no, reasoning_type,
               COALESCE(reasoning, model_output) AS content, call_order AS related_tool_call,
               decision_time AS ts, model_name
        FROM decision_snapshot""",
    "result_regression": """
        SELECT regression_id, session_id AS scene_id, replay_id AS trace_id, expected_desc,
               verdict AS judge_result, fail_type, evidence_summary, judge_basis, executor, reg_date
        FROM regression_result""",
}


def upgrade() -> None:
    op.create_table(
        "content",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "request_session",
        sa.Column("session_id", sa.Text, primary_key=True),
        sa.Column("trace_id", sa.Text),
        sa.Column("request_time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("end_time", sa.DateTime(timezone=True)),
        sa.Column("user_input", sa.Text),
        sa.Column("final_response", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("remarks", sa.Text),
        sa.Column("success", sa.Boolean),
        sa.Column("scene_name", sa.Text),
        sa.Column("task_desc", sa.Text),
        sa.Column("tier", sa.Text),
        sa.Column("agent", sa.Text),
        sa.Column("agent_version", sa.Text),
        sa.Column("model_name", sa.Text),
        sa.Column("prompt_version", sa.Text),
        sa.Column("tools_version", sa.Text),
        sa.Column("prompt_hash", sa.Text),
        sa.Column("tools_hash", sa.Text),
        sa.Column("content_hashes", sa.Text, nullable=False),
        sa.Column("message_count", sa.Integer, nullable=False),
        sa.Column("decision_count", sa.Integer, nullable=False),
        sa.Column("call_count", sa.Integer, nullable=False),
        sa.Column("result_count", sa.Integer, nullable=False),
        sa.Column("metadata", sa.Text),
        sa.Column("replay_of", sa.Text),
        sa.Column("stratum", sa.Text),
        sa.Column("lot", sa.Integer, nullable=False),
    )
    op.create_index("session_by_label", "request_session", ["prompt_version", "agent", "request_time"])
    op.create_index("session_by_scene", "request_session", ["scene_name", "request_time"])
    op.create_index("session_by_source", "request_session", ["replay_of"])
    op.create_index("session_by_stratum", "request_session", ["stratum", "lot", "request_time"])
    op.create_index("session_by_tier", "request_session", ["tier"])
    op.create_index("session_by_time", "request_session", ["request_time", "stratum"])
    op.create_table(
        "tool_call_log",
        sa.Column("session_id", sa.Text, primary_key=True),
        sa.Column("call_order", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("call_id", sa.Text),
        sa.Column("step_no", sa.Integer),
        sa.Column("slot", sa.Integer),
        sa.Column("tool_name", sa.Text),
        sa.Column("input_params", sa.Text),
        sa.Column("output_summary", sa.Text),
        sa.Column("output_truncated", sa.Boolean),
        sa.Column("output_type", sa.Text),
        sa.Column("output_raw_size", sa.BigInteger),
        sa.Column("result_position", sa.Integer),
        sa.Column("start_time", sa.DateTime(timezone=True)),
        sa.Column("end_time", sa.DateTime(timezone=True)),
        sa.Column("latency_ms", sa.BigInteger),
        sa.Column("status", sa.Text),
        sa.Column("raised", sa.Boolean),
        sa.Column("error_code", sa.Text),
        sa.Column("error_message", sa.Text),
        sa.Column("writes", sa.Boolean),
        sa.Column("reasoning_summary", sa.Text),
    )
    op.create_table(
        "decision_snapshot",
        sa.Column("session_id", sa.Text, primary_key=True),
        sa.Column("step_no", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("snapshot_id", sa.Text),
        sa.Column("call_id", sa.Text),
        sa.Column("call_order", sa.Integer),
        sa.Column("position", sa.Integer),
        sa.Column("context", sa.Text),
        sa.Column("prompt_snapshot", sa.Text),
        sa.Column("model_output", sa.Text),
        sa.Column("reasoning", sa.Text),
        sa.Column("reasoning_type", sa.Text),
        sa.Column("agent", sa.Text),
        sa.Column("model_name", sa.Text),
        sa.Column("tools_hash", sa.Text),
        sa.Column("temperature", sa.Float),
        sa.Column("params", sa.Text),
        sa.Column("input_tokens", sa.BigInteger),
        sa.Column("output_tokens", sa.BigInteger),
        sa.Column("finish_reason", sa.Text),
        sa.Column("decision_time", sa.DateTime(timezone=True)),
        sa.Column("latency_ms", sa.BigInteger),
    )
    op.create_table(
        "regression_result",
        sa.Column("regression_id", sa.Text, primary_key=True),
        sa.Column("session_id", sa.Text, primary_key=True),
        sa.Column("replay_id", sa.Text),
        sa.Column("base_version", sa.Text),
        sa.Column("target_version", sa.Text),
        sa.Column("tool_sequence_same", sa.Boolean),
        sa.Column("param_match_ratio", sa.Float),
        sa.Column("final_answer_bleu", sa.Float),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("breaks", sa.Boolean, nullable=False),
        sa.Column("fail_type", sa.Text),
        sa.Column("expected_desc", sa.Text),
        sa.Column("evidence_summary", sa.Text),
        sa.Column("judge_basis", sa.Text),
        sa.Column("diff_detail", sa.Text),
        sa.Column("executor", sa.Text),
        sa.Column("reg_date", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_index("result_by_session", "regression_result", ["session_id", "reg_date"])
    op.create_index("result_by_target", "regression_result", ["target_version", "breaks"])
    op.create_table(
        "regression_run",
        sa.Column("regression_id", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, nullable=False),
        sa.Column("target_version", sa.Text, nullable=False),
        sa.Column("selection", sa.Text, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sa.Column("outcome", sa.Text),
        sa.Column("plan", sa.Text, nullable=False),
        sa.Column("summary", sa.Text),
    )
    op.create_index("run_by_id", "regression_run", ["run_id"])
    op.create_index("run_by_time", "regression_run", ["started_at"])
    op.create_table(
        "replay_log",
        sa.Column("regression_id", sa.Text, primary_key=True),
        sa.Column("session_id", sa.Text, primary_key=True),
        sa.Column("stage", sa.Text, primary_key=True),
        sa.Column("version_key", sa.Text, nullable=False),
        sa.Column("replay_id", sa.Text),
        sa.Column("requests", sa.Integer, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("logged_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_index("log_by_version", "replay_log", ["session_id", "version_key"])
    op.create_table(
        "tier_change",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("changed_at", sa.DateTime(timezone=True), primary_key=True),
        sa.Column("was", sa.Text, nullable=False),
        sa.Column("tier", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("by_person", sa.Boolean, nullable=False),
        sa.Column("regression_id", sa.Text),
        sa.Column("sessions", sa.Text, nullable=False),
    )
    op.create_table(
        "review",
        sa.Column("session_id", sa.Text, primary_key=True),
        sa.Column("reviewed_at", sa.DateTime(timezone=True), primary_key=True),
        sa.Column("regression_id", sa.Text, nullable=False),
        sa.Column("choice", sa.Text, nullable=False),
        sa.Column("reviewer", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("findings", sa.Text, nullable=False),
        sa.Column("replay_id", sa.Text),
    )
    for name, query in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
