package control

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gresgen/internal/testkit/expect"

	"github.com/google/go-cmp/cmp"
)

// clientWith returns a client whose only Slurm command is a script.
func clientWith(t *testing.T, program, script string) Client {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return Client{SlurmConf: "/site/slurm.conf", Timeout: time.Minute}
}

func TestAReasonThatLooksLikeKeysStaysText(t *testing.T) {
	client := clientWith(
		t,
		"scontrol",
		"echo 'NodeName=n1 AvailableFeatures=(null) Gres=gpu:4(S:0-1) State=IDLE+DRAIN "+
			"Partitions=a,b SlurmdStartTime=None Reason=see State=DOWN Gres=x [root@12]'",
	)
	nodes, err := client.Nodes(t.Context())
	want := map[string]Node{"n1": {
		Name: "n1", Gres: "gpu:4(S:0-1)", Features: []string{}, Partitions: []string{"a", "b"},
		State: "IDLE", Flags: []string{"DRAIN"}, Reason: "see State=DOWN Gres=x",
	}}
	if difference := cmp.Diff(want, nodes); difference != "" || err != nil {
		t.Error(difference, err)
	}
}

func TestAJobInheritsNothingFromTheCallersJob(t *testing.T) {
	t.Setenv("SLURM_JOB_ID", "7")
	t.Setenv("SRUN_CPUS_PER_TASK", "9")
	out, err := clientWith(t, "srun", `echo "$SLURM_JOB_ID$SRUN_CPUS_PER_TASK$SLURM_CONF"`).Run(t.Context(), Job{})
	if out != "/site/slurm.conf\n" || err != nil {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestAnErrorHasSlurmsWordsOrTheTimeLimit(t *testing.T) {
	for script, want := range map[string]string{
		"echo 'srun: error: no account' >&2; exit 1": "srun: no account",
		"exec sleep 60": "srun: no answer in 2s",
	} {
		client := clientWith(t, "srun", script)
		client.Timeout = 2 * time.Second
		if _, err := client.Run(t.Context(), Job{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLimitsAreReadWithTheirOwners(t *testing.T) {
	client := clientWith(t, "sacctmgr", `case $* in
*associations*) echo 'c|physics|||gres/gpu:a100=2|||||'; echo 'c|physics|ann||||||gres/gpu=3|' ;;
*) echo 'short|||||||gres/gpu:l4=1||' ;;
esac`)
	limits, err := client.Limits(t.Context(), "c")
	expect.NoError(t, err)
	var got []string
	for _, limit := range limits {
		got = append(got, limit.Owner+" "+limit.TRES+": "+limit.CommandFor("gres/gpu:new"))
	}
	const modify = ": sacctmgr --immediate modify "
	expect.Same(t, got, []string{
		"account physics gres/gpu:a100" + modify + "account where 'Cluster=c' 'Account=physics' set 'GrpTRES=gres/gpu:new=2'",
		"user ann gres/gpu" + modify + "user where 'Cluster=c' 'Account=physics' 'Name=ann' 'Partition=' set 'MaxTRESMins=gres/gpu:new=3'",
		"QOS short gres/gpu:l4" + modify + "qos where 'Name=short' set 'MaxTRESPerUser=gres/gpu:new=1'",
	})
}

func TestJobsAreReadWithTheirNodesAndTheirEnds(t *testing.T) {
	client := clientWith(t, "squeue", `case $* in
*PENDING*) echo '7|ann|a,b|2-4|6|gres:gpu:8|gres/gpu:A100:2|N/A|cpu=2,gres/shard:l4=3' ;;
*) echo '1700000000|1:00:00|n[1-2]|8|bob|all|RUNNING'; echo '9700000000|UNLIMITED|n3|9_1|cy|low|SUSPENDED' ;;
esac`)
	jobs, err := client.Allocations(t.Context())
	expect.NoError(t, err)
	expect.Same(t, jobs, []Allocation{
		{ID: "8", User: "bob", Partition: "all", Nodes: []string{"n1", "n2"}, IsRunning: true, EndsBy: time.Unix(1700000000, 0)},
		{ID: "9_1", User: "cy", Partition: "low", Nodes: []string{"n3"}},
	})
	pending, err := client.Pending(t.Context())
	expect.NoError(t, err)
	expect.Same(t, fmt.Sprint(pending), "[{7 ann [a b] 2 gpu:A100:2,shard:l4:3 gpu:8,shard:l4:18}]")
}

func TestReservationsAndStatesReachScontrolAsText(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	client := clientWith(t, "scontrol", `printf '<%s>' "$@" >>`+log+`; echo 'ReservationName=r StartTime=5 Nodes=n[1-2] Users=root'`)
	reservations, err := client.Reservations(t.Context())
	expect.NoError(t, err)
	expect.Same(t, reservations, []Reservation{{Name: "r", Nodes: []string{"n1", "n2"}, Start: time.Unix(5, 0), User: "root"}})
	expect.NoError(t, client.Reserve(t.Context(), reservations[0], false))
	expect.NoError(t, client.Reserve(t.Context(), Reservation{Name: "r"}, true))
	expect.NoError(t, client.SetState(t.Context(), []string{"n1"}, Drain, "it's $(loud)"))
	calls, err := os.ReadFile(log)
	expect.NoError(t, err)
	expect.Contains(t, string(calls), "<create><ReservationName=r><Nodes=n[1-2]><Users=root><StartTime=now+0>",
		"<delete><ReservationName=r>", `<State=DRAIN><Reason="it's $(loud)">`)
}

func TestNamesThatDoNotCompressAreSplitToFitACommandLine(t *testing.T) {
	var nodes []string
	for range 5000 {
		nodes = append(nodes, rand.Text()+"x")
	}
	parts := Split(nodes)
	expect.Same(t, []string(slices.Concat(parts...)), nodes)
	expect.NoError(t, clientWith(t, "scontrol", "true").SetState(t.Context(), nodes, Resume, ""))
}

func TestAHeldJobRunsUntilItIsReleased(t *testing.T) {
	ended := filepath.Join(t.TempDir(), "ended")
	client := clientWith(t, "srun", `while [ "$1" != /bin/sh ]; do shift; done; "$@"; touch `+ended)
	out, release, err := client.Hold(t.Context(), Job{Script: "echo seen"})
	expect.NoError(t, err)
	expect.Equal(t, "the output", out, "seen\n")
	_, err = os.Stat(ended)
	expect.Equal(t, "whether it still runs", err != nil, true)
	release()
	_, err = os.Stat(ended)
	expect.NoError(t, err)
}

func TestTheControllersConfigurationAndPartitionsAreRead(t *testing.T) {
	client := clientWith(t, "scontrol", `case $* in
*config) printf 'Configuration data as of 1700000000\nHASH_VAL = Different Ours=0x1 Slurmctld=0x2\nSLURM_CONF = /etc/slurm/slurm.conf\n' ;;
*) echo 'PartitionName=a PriorityTier=5 State=UP'; echo 'PartitionName=b PriorityTier=1 State=DOWN' ;;
esac`)
	config, err := client.Config(t.Context())
	expect.NoError(t, err)
	expect.Same(t, config.Fields["SLURM_CONF"], "/etc/slurm/slurm.conf")
	config.Fields = nil
	expect.Same(t, config, Config{SlurmConf: "/etc/slurm/slurm.conf", ReadAt: time.Unix(1700000000, 0), HasOtherText: true})
	partitions, err := client.Partitions(t.Context())
	expect.NoError(t, err)
	for i := range partitions {
		partitions[i].Fields = nil
	}
	expect.Same(t, partitions, []Partition{{Name: "a", IsUp: true, Tier: 5}, {Name: "b", Tier: 1}})
}
