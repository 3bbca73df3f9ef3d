#!/bin/bash
# From the repository's root on a shared disk, with mtl on PATH:  sbatch deploy/slurm.sbatch [CONFIG]
#SBATCH --job-name=mtl
#SBATCH --dependency=singleton
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=2
#SBATCH --mem-per-cpu=2G
#SBATCH --time=06:00:00
set -euo pipefail

config=${1:-configs/scheduled.toml}
private=$(mktemp -d "$PWD/.mtl-job.XXXXXX")

finish() {
    # Workers first: one that loses its scheduler is slow to stop.
    for process in $(jobs -pr | tac); do
        kill "$process" || true
        wait "$process" || true
    done
    rm -r "$private"
}
trap finish EXIT

# Other people's jobs share this network, so each job has a key of its own.
deploy/make-tls "$private"
export DASK_CONFIG=$private

dask scheduler --host "$SLURMD_NODENAME" --port 0 --protocol tls --scheduler-file "$private/scheduler.json" \
    --no-dashboard --dashboard-address 127.0.0.1:0 &
until address=$(grep -so 'tls://[^"]*' "$private/scheduler.json"); do
    kill -0 $!  # ends the job if the scheduler died
    sleep 0.2
done

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" dask worker "$address" \
    --nthreads "$SLURM_CPUS_PER_TASK" --memory-limit "$((SLURM_CPUS_PER_TASK * SLURM_MEM_PER_CPU))MiB" \
    --no-dashboard --dashboard-address 127.0.0.1:0 &

mtl run "$config" --scheduler "$address" --json
