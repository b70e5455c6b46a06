"""Gives the HParams dashboard each run's status, which is not in the event files."""

from __future__ import annotations

from typing import Any, Callable, Mapping

from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2

from .masked_data import MaskedData, replaced

#: HParams has no word for the others, so they stay Unknown.
_STATUSES = {
    "finished": api_pb2.STATUS_SUCCESS,
    **dict.fromkeys(["failed", "diverged", "killed"], api_pb2.STATUS_FAILURE),
    **dict.fromkeys(["running", "stalled"], api_pb2.STATUS_RUNNING),
}


class DataWithStatus(MaskedData):
    """`statuses` gives ours, by the name of the run. One that a run has written itself stays."""

    def __init__(self, provider: Any, statuses: Callable[[], Mapping[str, str]]) -> None:
        super().__init__(provider)
        self._statuses = statuses

    def list_tensors(self, *args: Any, **kwargs: Any) -> Any:
        runs, wanted = super().list_tensors(*args, **kwargs), kwargs.get("run_tag_filter")
        start, end = metadata.SESSION_START_INFO_TAG, metadata.SESSION_END_INFO_TAG
        is_asked = wanted is None or (wanted.runs is None and end in (wanted.tags or [end]))
        if runs and is_asked and kwargs.get("plugin_name") == "hparams":
            for run, status in self._statuses().items():
                tags = runs.get(run, {})
                if start in tags and end not in tags and status in _STATUSES:
                    data = plugin_data_pb2.HParamsPluginData(version=metadata.PLUGIN_DATA_VERSION)
                    data.session_end_info.status = _STATUSES[status]
                    tags[end] = replaced(tags[start], _plugin_content=data.SerializeToString())
        return runs
