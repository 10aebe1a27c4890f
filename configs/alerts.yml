# Prometheus alert rules for stream-nb. docs/fraud.md says how to use them.
# They expect a scrape job for each learner and each fleet of predictors, named "stream-nb...".
# The thresholds are starting points. After a change, run `promtool test rules alerts.test.yml`.
groups:
  - name: stream-nb-predictions
    rules:
      - record: job:stream_nb_scored:increase1h
        expr: sum by (job) (increase(stream_nb_prediction_confidence_count[1h]))
      - record: job:stream_nb_scored:increase1d
        expr: sum by (job) (increase(stream_nb_prediction_confidence_count[1d] offset 1h))
      - record: job_class:stream_nb_predictions:increase1h
        expr: sum by (job, class) (increase(stream_nb_predictions_total[1h]))
      # What the last hour would have had at the shares of the day before it.
      - record: job_class:stream_nb_predictions:expected1h
        expr: >
          sum by (job, class) (increase(stream_nb_predictions_total[1d] offset 1h))
          * on (job) group_left () (job:stream_nb_scored:increase1h / job:stream_nb_scored:increase1d)

      - alert: StreamNBClassVanished
        expr: >
          job_class:stream_nb_predictions:increase1h < job_class:stream_nb_predictions:expected1h / 4
          and job_class:stream_nb_predictions:expected1h > 20
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.class }} is predicted under a quarter as often as usual."

      - alert: StreamNBClassSurged
        expr: >
          job_class:stream_nb_predictions:increase1h
          > 3 * job_class:stream_nb_predictions:expected1h + 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.class }} is predicted over three times as often as usual."

      - alert: StreamNBAbstaining
        expr: >
          sum by (job) (increase(stream_nb_abstentions_total[1h]))
          / (job:stream_nb_scored:increase1h > 100) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the records get no prediction.

      - alert: StreamNBConfidenceFell
        expr: >
          sum by (job) (increase(stream_nb_prediction_confidence_sum[1h]))
          / (job:stream_nb_scored:increase1h > 100)
          < sum by (job) (increase(stream_nb_prediction_confidence_sum[1d] offset 1h))
          / job:stream_nb_scored:increase1d - 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The mean confidence is ten points below the day before's.

      - alert: StreamNBFieldMissing
        expr: >
          sum by (job, field) (increase(stream_nb_field_missing_total[1h]))
          / on (job) group_left () (job:stream_nb_scored:increase1h > 100)
          > sum by (job, field) (increase(stream_nb_field_missing_total[1d] offset 1h))
          / on (job) group_left job:stream_nb_scored:increase1d + 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.field }} is missing far more often than usual. Was it renamed?"

      - alert: StreamNBFieldUnknown
        expr: >
          sum by (job, field) (increase(stream_nb_field_unknown_total[1h]))
          / on (job) group_left () (job:stream_nb_scored:increase1h > 100)
          > sum by (job, field) (increase(stream_nb_field_unknown_total[1d] offset 1h))
          / on (job) group_left job:stream_nb_scored:increase1d + 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.field }} has far more new values than usual. Has its coding changed?"

  - name: stream-nb-labels
    rules:
      # A promoted snapshot has no label's age, and its recall would stand until the next one.
      - alert: StreamNBRecallLow
        expr: >
          min by (job, class) (stream_nb_recent_recall_ratio) < 0.5
          and on (job) stream_nb_last_label_age_seconds
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over half of the latest {{ $labels.class }} records were missed."

      - alert: StreamNBLabelsStopped
        expr: min by (job) (stream_nb_last_label_age_seconds) > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: The model has had no label for a day.

  - name: stream-nb-processes
    rules:
      - alert: StreamNBDown
        expr: up{job=~"stream-nb.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: StreamNBRejecting
        expr: >
          sum by (job) (increase(stream_nb_records_rejected_total[15m]))
          > 0.05 * sum by (job) (increase(stream_nb_records_read_total[15m])) + 10
          unless sum by (job) (increase(stream_nb_records_rejected_total[15m])) < 0.05 * sum by (job)
          (increase(stream_nb_http_request_duration_seconds_count{path="/predict"}[15m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a twentieth of the records are refused.

      - alert: StreamNBFallingBehind
        expr: stream_nb_consumer_lag_records > 10000 and deriv(stream_nb_consumer_lag_records[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reads more slowly than its topics grow."

      - alert: StreamNBPredictorsDisagree
        expr: >
          max by (job) (stream_nb_model_version offset 5m) > min by (job) (stream_nb_model_version)
          and max by (job) (stream_nb_model_version) > min by (job) (stream_nb_model_version)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A process has not taken up the snapshot that the others have.
