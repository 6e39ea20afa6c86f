#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=1:00:00
#
# Runs one Formic command on a cluster that lives as long as this job:
#
#   sbatch --nodes=8 cluster.sh run wordcount books/ -o counts
#
# Submit it from a folder that the nodes share. The journal and logs stay there, in formic-JOB_ID.
set -eu
export FORMIC_CLUSTER="$PWD/formic-$SLURM_JOB_ID"
access="$FORMIC_CLUSTER/nodes.access"

formic cluster up --listen "$(hostname):0" --workers 0
trap 'formic cluster down' EXIT
formic cluster invite worker nodes -o "$access"

# A worker that ends does not end the others. Slurm ends them all when this script does.
srun --ntasks-per-node=1 --cpu-bind=none --kill-on-bad-exit=0 --wait=0 formic tasktracker --join "$access" &

# A job is split for the workers that are there, so give them two minutes to join.
for _ in $(seq 120); do
  [ "$(formic workers | grep -c ' up ')" -lt "$SLURM_JOB_NUM_NODES" ] || break
  sleep 1
done
formic workers

formic "$@"
