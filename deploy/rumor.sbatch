#!/usr/bin/env bash
# One node for each task of a Slurm job, each with a shard of the data:
#   sbatch --nodes 4 deploy/rumor.sbatch DIR --data fashion-mnist --epochs 20
# DIR is on a shared disk, and gets the key and each node's state. The same command resumes.
# The other arguments go to `rumor run`, which must be on the PATH.
#SBATCH --job-name=rumor
#SBATCH --ntasks-per-node=1
# The others train on if a machine fails, and all save their work before the time is up.
#SBATCH --no-kill
#SBATCH --signal=TERM@60
set -euo pipefail
if [[ $# = 0 || $1 = -* || ! -v SLURM_JOB_ID ]]; then
    echo "usage: sbatch [OPTIONS] rumor.sbatch DIR [FLAGS OF rumor run]" >&2
    exit 2
fi
mkdir -p -- "$1"
[ -e "$1/cluster.key" ] || rumor keygen --key-file "$1/cluster.key" >/dev/null

# Task 0 runs on this machine and founds. Its port depends on the job, since jobs share machines.
seed=$(hostname):$((20000 + SLURM_JOB_ID % 10000))

task() {
    local seed=$1 folder=$2 name=node-$SLURM_PROCID port=0 code=0
    [ "$SLURM_PROCID" = 0 ] && port=${seed#*:}
    trap : TERM # Slurm signals the node too; wait while it saves.
    rumor run --name "$name" --dir "$folder/$name" --key-file "$folder/cluster.key" \
        --seed "$seed" --listen ":$port" --shard "$SLURM_PROCID/$SLURM_NTASKS" \
        --wait-for "$SLURM_NTASKS" "${@:3}" || code=$?
    # The others would wait for a refused node until the time is up.
    [[ $code = [23] ]] && scancel --signal=TERM "$SLURM_JOB_ID.$SLURM_STEP_ID"
    return $code
}

srun --no-kill --kill-on-bad-exit=0 --wait=0 --label \
    ${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"} \
    bash -c "$(declare -f task)"'; task "$@"' task "$seed" "$@"
