# For `promtool test rules`: all is well for two and a half hours, and then everything goes wrong.
rule_files: [alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - series: stream_nb_prediction_confidence_count{job="stream-nb"}
        values: 0+1000x48
      - series: stream_nb_prediction_confidence_sum{job="stream-nb"}
        values: 0+950x30 29200+700x17
      - series: stream_nb_predictions_total{job="stream-nb", class="fraud"}
        values: 0+10x30 300x17
      - series: stream_nb_predictions_total{job="stream-nb", class="review"}
        values: 0+10x30 400+100x17
      - series: stream_nb_predictions_total{job="stream-nb", class="ok"}
        values: 0+970x30 29700+600x17
      - series: stream_nb_abstentions_total{job="stream-nb"}
        values: 0+10x30 600+300x17
      - series: stream_nb_field_missing_total{job="stream-nb", field="amount"}
        values: 0x30 1000+1000x17
      - series: stream_nb_field_missing_total{job="stream-nb", field="coupon"}
        values: 0+900x48
      - series: stream_nb_field_unknown_total{job="stream-nb", field="country"}
        values: 0x30 500+500x17
      - series: stream_nb_field_unknown_total{job="stream-nb", field="shop"}
        values: 0+300x48
      - series: stream_nb_recent_recall_ratio{job="stream-nb", class="fraud"}
        values: 0.8x30 0x17
      - series: stream_nb_recent_recall_ratio{job="stream-nb", class="ok"}
        values: 0.99x48
      - series: stream_nb_recent_recall_ratio{job="stream-nb-predictors", class="fraud"}
        values: 0x48
      - series: stream_nb_last_label_age_seconds{job="stream-nb"}
        values: 76000+300x48
      - series: stream_nb_records_read_total{job="stream-nb"}
        values: 0+1000x48
      - series: stream_nb_records_rejected_total{job="stream-nb", cause="value"}
        values: 0+1x30 130+100x17
      - series: stream_nb_consumer_lag_records{job="stream-nb", instance="a"}
        values: 0x30 5000+5000x17
      - series: stream_nb_model_version{job="stream-nb", instance="a"}
        values: 1+1x48
      - series: stream_nb_model_version{job="stream-nb", instance="b"}
        values: 1+1x30 31x17
      - series: up{job="stream-nb", instance="a"}
        values: 1x30 0x17
    promql_expr_test:
      - expr: count_over_time(ALERTS[150m])
        eval_time: 150m
        exp_samples: []
    alert_rule_test:
      - eval_time: 210m
        alertname: StreamNBClassVanished
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: critical, class: fraud}
            exp_annotations:
              summary: fraud is predicted under a quarter as often as usual.
      - eval_time: 210m
        alertname: StreamNBClassSurged
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: warning, class: review}
            exp_annotations:
              summary: review is predicted over three times as often as usual.
      - eval_time: 210m
        alertname: StreamNBAbstaining
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: warning}
            exp_annotations:
              summary: Over a fifth of the records get no prediction.
      - eval_time: 210m
        alertname: StreamNBConfidenceFell
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: warning}
            exp_annotations:
              summary: The mean confidence is ten points below the day before's.
      - eval_time: 210m
        alertname: StreamNBFieldMissing
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: warning, field: amount}
            exp_annotations:
              summary: amount is missing far more often than usual. Was it renamed?
      - eval_time: 210m
        alertname: StreamNBFieldUnknown
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: warning, field: country}
            exp_annotations:
              summary: country has far more new values than usual. Has its coding changed?
      - eval_time: 210m
        alertname: StreamNBRecallLow
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: warning, class: fraud}
            exp_annotations:
              summary: Over half of the latest fraud records were missed.
      - eval_time: 210m
        alertname: StreamNBLabelsStopped
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: warning}
            exp_annotations:
              summary: The model has had no label for a day.
      - eval_time: 210m
        alertname: StreamNBDown
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: critical, instance: a}
            exp_annotations:
              summary: a does not answer.
      - eval_time: 210m
        alertname: StreamNBRejecting
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: warning}
            exp_annotations:
              summary: Over a twentieth of the records are refused.
      - eval_time: 210m
        alertname: StreamNBFallingBehind
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: warning, instance: a}
            exp_annotations:
              summary: a reads more slowly than its topics grow.
      - eval_time: 210m
        alertname: StreamNBPredictorsDisagree
        exp_alerts:
          - exp_labels: {job: stream-nb, severity: warning}
            exp_annotations:
              summary: A process has not taken up the snapshot that the others have.
