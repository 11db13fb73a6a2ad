package slurm_test

import (
	"testing"

	"gresgen/internal/gpu/gpuname"
	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sitetest"
)

func TestAnAddressCountsWithAnyNoteAndSpacing(t *testing.T) {
	for line, want := range map[string]string{
		"Name=gpu File=/dev/nvidia0 # 0000:3b:00.0":                       "0000:3b:00.0|",
		"Name=gpu File=/dev/nvidia0 #00000000:3B:00.0, ECC errors":        "0000:3b:00.0|ECC errors",
		"Name=gpu File=/dev/nvidia0 ##\t0000:3b:00.0 # ticket 4711\r":     "0000:3b:00.0|ticket 4711",
		"Name=gpu File=/dev/nvidia0 # linked to 0000:3b:00.0":             "|",
		"Name=gpu File=/dev/nvidia[0-1] # 0000:3b:00.0":                   "|",
		"Name=excluded File=/dev/nvidia0 # bad GPU at 0000:3b:00.0 again": "0000:3b:00.0|bad GPU at again",
	} {
		read := sitetest.Site(t, 2411, "", line+"\n").Gres.Lines[0]
		expect.Equal(t, line, string(read.Address())+"|"+read.Note, want)
	}
}

func TestAReminderIsReadWithAnyWhiteSpace(t *testing.T) {
	const written = "# gresgen: NodeName=n1 Exclude=0000:3b:00.0"
	for comment, want := range map[string]string{
		written: written,
		"\t#GRESGEN :  nodename = n[1-2]\texclude = 0000:3B:00.0 \r": written,
		"#\u00a0gresgen:\u00a0NodeName=n1\u00a0Exclude=0000:3b:00.0": written,
		written + " ECC errors":                                written + " # ECC errors",
		written + " Fence=nic Profile=1g.5gb # Omit=is a note": written + " Fence=nic Profile=1g.5gb # Omit=is a note",
		"# gresgen: NodeName=n1 HadGPUs=4":                     "# gresgen: NodeName=n1 HadGPUs=4",
	} {
		reminders := sitetest.Site(t, 2411, "", comment+"\n").Gres.RemindersOf("n1")
		expect.Equal(t, "the number of reminders in "+comment, len(reminders), 1)
		expect.Equal(t, comment, reminders[0].CommentFor("n1"), want)
	}
}

func TestAReminderThatCannotBeReadIsNeverIgnored(t *testing.T) {
	for comment, isBad := range map[string]bool{
		"# gresgen: NodeName=n1 Exclde=0000:3b:00.0":                      true,
		"# gresgen: NodeName=n1 Exclude=3b":                               true,
		"# gresgen: NodeName=n[1 Exclude=0000:3b:00.0":                    true,
		"# gresgen: NodeName=n1 Omit=0000:3b:00.0 and Exclude=0000:5e:00": true,
		"# gresgen: these lines are ours":                                 false,
	} {
		gres := sitetest.Site(t, 2411, "", comment+"\n").Gres
		expect.Equal(t, comment, len(gres.BadReminders) == 1, isBad)
		expect.Equal(t, "the reminders", len(gres.Reminders), 0)
	}
}

func TestAnAttributeStatesMemoryByItsCommentOrItsName(t *testing.T) {
	for line, want := range map[string]bool{
		"Name=size Count=4G Flags=CountOnly # " + gpuname.Memory.Comment: true,
		"Name=gpu_mem Count=4G Flags=CountOnly":                          true,
		"Name=bigmem Count=4G Flags=CountOnly":                           false,
		"Name=vram Count=4G":                                             false,
	} {
		expect.Equal(t, line, sitetest.Site(t, 2411, "", line+"\n").Gres.Lines[0].StatesGPUMemory(), want)
	}
}
