// Package deliver carries a verdict out: it replaces a file or a site's files, or keeps them.
package deliver

import (
	"bytes"
	"fmt"

	"gresgen/internal/change/guard"
	"gresgen/internal/change/output"
	"gresgen/internal/change/verdict"
	"gresgen/internal/notice"
	"gresgen/internal/slurm/generated"
	"gresgen/internal/text/errlist"
)

// File is one file that a result is to replace.
type File struct {
	Path string
	// DryRun changes nothing, and gives a diff. Force overrides a verdict that asks for it.
	DryRun, Force bool
	// Waiting is called if another program holds the directory's lock for a while.
	Waiting func(dir string)
	// Judge gives the verdict on the old text. It is nil for a result that is an edit
	// of an admin's own file and has been judged already.
	Judge func(file *output.File) verdict.Verdict
}

// Outcome is what became of a delivery.
type Outcome struct {
	// Differs says that the file did not have the new text.
	Differs bool
	// Diff and Stop are set in a dry run. Stop is what would have kept the old file, or nil.
	Diff    string
	Stop    error
	Notices []notice.Notice
}

// Replace puts a text in the file's place. Its outcome has notices even beside an error.
func (f File) Replace(content []byte) (Outcome, error) {
	file, err := output.Open(f.Path, f.Waiting)
	if err != nil {
		return Outcome{}, err
	}
	defer file.Close()
	if file.Holds(content) {
		return Outcome{}, nil
	}
	// The patch in a roll-out script can look like a slurm.conf.
	if !bytes.HasPrefix(file.Old, []byte("#!/")) && guard.IsWholeSlurmConf(f.Path, string(file.Old)) {
		return Outcome{}, fmt.Errorf("cannot write %s: it is a whole slurm.conf, which --output never replaces; "+
			"`gresgen sync` changes its node lines", f.Path)
	}
	var judged verdict.Verdict
	if f.Judge != nil {
		judged = f.Judge(file)
	}
	outcome := Outcome{Differs: true, Notices: judged.Notices}
	stop := errlist.Prefix(f.Path, judged.Allows(f.Force))
	if f.DryRun {
		outcome.Diff = file.Diff(content)
		outcome.Stop = stop
		return outcome, nil
	}
	if stop != nil {
		return outcome, stop
	}
	// What --force overrides may be lines that an admin added by hand.
	needsBackup := f.Judge == nil || judged.Kept != nil || !generated.Is(string(file.Old))
	backup, err := file.Replace(content, needsBackup)
	if backup != "" {
		outcome.Notices = append(outcome.Notices,
			notice.Notice{Severity: notice.Note, Message: "the old file is kept as " + backup})
	}
	return outcome, err
}
