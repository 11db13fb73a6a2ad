package control

import (
	"os"
	"path/filepath"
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
	want := []Node{{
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
	got := parseLimits("physics||cpu=1,gres/gpu:a100=2|\nphysics|ann||gres/gpu=3\n", []string{"GrpTRES", "MaxTRES"})
	want := []Limit{
		{Owner: "account physics", Key: "GrpTRES", TRES: "cpu"},
		{Owner: "account physics", Key: "GrpTRES", TRES: "gres/gpu:a100"},
		{Owner: "user ann", Key: "MaxTRES", TRES: "gres/gpu"},
	}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}

func TestTheControllersConfigurationAndPartitionsAreRead(t *testing.T) {
	client := clientWith(t, "scontrol", `case $* in
*config) printf 'Configuration data as of 1700000000\nHASH_VAL = Different Ours=0x1 Slurmctld=0x2\nSLURM_CONF = /etc/slurm/slurm.conf\n' ;;
*) echo 'PartitionName=a PriorityTier=5 State=UP'; echo 'PartitionName=b PriorityTier=1 State=DOWN' ;;
esac`)
	config, err := client.Config(t.Context())
	expect.NoError(t, err)
	expect.Same(t, config, Config{SlurmConf: "/etc/slurm/slurm.conf", ReadAt: time.Unix(1700000000, 0), HasOtherText: true})
	partitions, err := client.Partitions(t.Context())
	expect.NoError(t, err)
	expect.Same(t, partitions, []Partition{{Name: "a", IsUp: true, Tier: 5}, {Name: "b", Tier: 1}})
}
