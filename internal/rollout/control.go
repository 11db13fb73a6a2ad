package rollout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// How one terminal stops a run in another, or takes it over. It leaves its action in a file, which the
// run looks for, and waits for the roll-out's lock.

// order is the cause with which a run's context ends when it finds that file.
type order Action

func (o order) Error() string {
	return "`" + string(o) + "` was given in another terminal"
}

const orderInterval = 100 * time.Millisecond

// takeLock returns the roll-out's log, which is locked until it is closed.
func (s *store) takeLock(ctx context.Context, action Action, obeysOrders bool) (*os.File, error) {
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return nil, fmt.Errorf("cannot create STATE_DIR: %w", err)
	}
	for try := 1; ; try++ {
		log, err := tryLock(s.logPath())
		switch {
		case log != nil || err != nil:
			_ = os.Remove(s.orderPath())
			return log, err
		// The status has the lock for a moment.
		case try == 1:
		case action == GoOn:
			return nil, fmt.Errorf("the roll-out %s is running already; its log is %s", s.id, s.logPath())
		case !obeysOrders:
			return nil, fmt.Errorf("the roll-out %s is running under an older gresgen; first stop that with Ctrl-C or SIGTERM", s.id)
		case ctx.Err() != nil:
			return nil, errors.Join(errInterrupted, os.Remove(s.orderPath()))
		default:
			if err := os.WriteFile(s.orderPath(), []byte(action), 0o600); err != nil {
				return nil, err
			}
		}
		time.Sleep(orderInterval)
	}
}

// watchForOrders returns a context that also ends at an order.
func (s *store) watchForOrders(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ctx.Err() == nil {
			if action, _ := os.ReadFile(s.orderPath()); len(action) > 0 {
				cancel(order(action))
			}
			time.Sleep(orderInterval)
		}
	}()
	return ctx, func() { cancel(nil) }
}

// whyHandedOver says who goes on after a run that has ended for some cause, or returns "".
// Such a run leaves every node as it is.
func (e *engine) whyHandedOver(cause error) string {
	given, isOrdered := errors.AsType[order](context.Cause(e.interrupt))
	switch {
	case isOrdered && Action(given) != Halt && errors.Is(cause, errInterrupted):
		return given.Error() + ", which has taken the roll-out over"
	case e.cluster.IsShuttingDown():
		return "this host is shutting down, and the nodes stay reserved until the roll-out goes on"
	}
	return ""
}

// halt has the lock, so any run has ended. One that was killed, or had no controller, has not given its nodes back.
func (e *engine) halt() error {
	problem := e.recover()
	if e.state.Condition == active {
		_ = e.conclude(errors.Join(order(Halt), problem))
	}
	if problem == nil {
		problem = e.tidyUp()
	}
	report := reportOf(e.store, e.state, false)
	if _, err := fmt.Fprint(e.out, plainText(report.lines())); err != nil || problem == nil {
		return err
	}
	return &Stop{Report: problem.Error() + "; run this again"}
}
