package slurm_test

import (
	"testing"
	"time"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

func TestPowerSavingSparesWhatTheFilesExempt(t *testing.T) {
	const nodes = "NodeName=n[1-3]\nPartitionName=a Nodes=n[1-2] SuspendTime=60\nPartitionName=b Nodes=n2 SuspendTime=120\n"
	const on = "SuspendProgram=/bin/off\n"
	all := map[string]time.Duration{"n1": time.Minute, "n2": 2 * time.Minute, "n3": time.Hour}
	for settings, want := range map[string]map[string]time.Duration{
		"SuspendTime=3600":                                   {},
		on + "SuspendTime=3600":                              all,
		on + "SuspendTime=3600\nSuspendExcNodes=n[1-3]:2":    all,
		on + "SuspendTime=3600\nSuspendExcStates=down":       all,
		on + "SuspendTime=3600\nSuspendExcStates=down,drain": {},
		on + "SuspendTime=INFINITE\nSuspendExcNodes=n2":      {"n1": time.Minute},
		on + "SuspendTime=3600\nSuspendExcParts=a":           {"n3": time.Hour},
	} {
		conf := sitetest.Site(t, 2411, nodes+settings+"\n", "").Conf
		expect.Equal(t, settings, conf.SuspendTimes(func(key string) string { return conf.Get(key).Value }), want)
	}
}
