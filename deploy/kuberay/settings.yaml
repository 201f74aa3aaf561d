apiVersion: v1
kind: ConfigMap
metadata:
  name: outsole
data:
  INDEX: s3://soles/index
  AWS_REGION: eu-central-1
  # What the head asks for whenever it starts. The autoscaler adds a pod for each worker.
  WORKERS: "3"
  REPLICAS: "2"
  # Equal to the processors of a pod.
  NUMBA_NUM_THREADS: "4"
