package broker

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"hansa/internal/database"
	"hansa/internal/network"
	"hansa/internal/wait"
)

// recheck is how long a change in the database can go unnoticed. The bell only
// makes things prompt: what it misses is found by looking.
const recheck = time.Second

// A topic is something that can be waited for.
type topic struct{ kind, job, name string }

const (
	workTopic = "site"
	taskTopic = "task"
)

var anyJob = topic{kind: "jobs"}

func jobEnd(id string) topic         { return topic{kind: "end", job: id} }
func siteWork(site string) topic     { return topic{kind: workTopic, name: site} }
func taskEnd(job, name string) topic { return topic{taskTopic, job, name} }

// A bell wakes those who wait for a change in the database.
type bell struct {
	mu      sync.Mutex
	waiters map[topic][]chan struct{}
	outbox  chan topic // for other nodes, if there can be any
}

// ring wakes a topic's waiters on every node. A new job is for the node that took it.
func (b *bell) ring(t topic) {
	if b.wake(t); t != anyJob {
		select {
		case b.outbox <- t:
		default:
		}
	}
}

// wake rouses this node's waiters, but only one for work: an agent that gets some wakes the next.
func (b *bell) wake(t topic) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, waiter := range b.waiters[t] {
		select {
		case waiter <- struct{}{}:
			if t.kind == workTopic {
				return
			}
		default:
		}
	}
}

func (b *bell) join(t topic) (rung chan struct{}, leave func()) {
	rung = make(chan struct{}, 1)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiters == nil {
		b.waiters = map[topic][]chan struct{}{}
	}
	b.waiters[t] = append(b.waiters[t], rung)
	return rung, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.waiters[t] = slices.DeleteFunc(b.waiters[t], func(c chan struct{}) bool { return c == rung }); len(b.waiters[t]) == 0 {
			delete(b.waiters, t)
		}
	}
}

// await calls look now and after each ring, until it is done or fails, ctx ends, or patience
// runs out or the server begins to stop, which are no error. Negative patience never runs out.
func (b *bell) await(ctx context.Context, t topic, patience time.Duration, look func() (done bool, err error)) error {
	rung, leave := b.join(t)
	defer leave()
	for deadline := time.Now().Add(patience); ; {
		if done, err := look(); done || err != nil {
			return err
		}
		pause := recheck
		if t.kind == taskTopic {
			pause = 10 * time.Minute // there are thousands, so watchTasks looks for them all
		}
		if patience >= 0 {
			if pause = min(pause, time.Until(deadline)); pause <= 0 {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-network.Closing(ctx):
			return nil
		case <-rung:
		case <-time.After(pause):
		}
	}
}

// watchTasks wakes those who wait for a task that has ended unheard.
func (b *Broker) watchTasks(ctx context.Context) {
	wait.Every(ctx, recheck, func() {
		awaited := map[topic]bool{}
		b.bell.mu.Lock()
		for t := range b.bell.waiters {
			if t.kind == taskTopic {
				awaited[t] = true
			}
		}
		b.bell.mu.Unlock()
		if len(awaited) == 0 {
			return
		}
		// This reads every open task, and finds only what the bell has missed, so with thousands it looks less often.
		rest := min(time.Duration(len(awaited))*time.Millisecond, 10*recheck)
		var atWork int64
		_, err := database.All(ctx, b.db, func(row database.Row) (none struct{}, err error) {
			t, running := topic{kind: taskTopic}, int64(0)
			err = row.Scan(&t.job, &t.name, &running)
			delete(awaited, t)
			atWork += running
			return none, err
		}, `SELECT job, name, 0 FROM tasks WHERE state = 'queued' UNION ALL SELECT job, name, 1 FROM tasks WHERE state = 'running'`)
		if b.report(ctx, "look for tasks that have ended", err); err == nil {
			b.atWork.Store(atWork)
			for t := range awaited {
				b.bell.wake(t)
			}
		}
		wait.Sleep(ctx, rest)
	})
}

// relay carries rings between nodes, through PostgreSQL.
func (b *Broker) relay(ctx context.Context) {
	self := rand.Text()
	var listener sync.WaitGroup
	defer listener.Wait()
	listener.Go(func() {
		for ctx.Err() == nil {
			_ = b.db.Listen(ctx, func(message string) { // the others report an outage
				if f := strings.SplitN(message, " ", 4); len(f) == 4 && f[0] != self {
					b.bell.wake(topic{f[1], f[2], f[3]})
				}
			})
			wait.Sleep(ctx, recheck)
		}
	})
	for {
		var messages []string
		for len(messages) == 0 || len(b.bell.outbox) > 0 && len(messages) < cap(b.bell.outbox) {
			select {
			case t := <-b.bell.outbox:
				messages = append(messages, strings.Join([]string{self, t.kind, t.job, t.name}, " "))
			case <-ctx.Done():
				return
			}
		}
		_ = b.db.Announce(ctx, messages)
	}
}
