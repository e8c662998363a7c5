package job

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"hansa/adapters"
)

const (
	successName = "_SUCCESS"
	// claimName holds the id of the job that is writing an output. The broker keeps
	// its own jobs apart; this also keeps out standalone runs and other brokers.
	claimName = "_COMMITTING"
)

func (a *attempt) taken() error {
	return OutputExists.failf("the output %s already exists; remove it, or choose another", a.Output.URL)
}

// check refuses an output that exists, even as an empty directory, as Hadoop does.
func (a *attempt) check(ctx context.Context) error {
	store, err := a.Store(ctx, a.Output)
	if err != nil {
		return err
	}
	if file := asFile(a.Output); file != a.Output && file.URL.Key != "" {
		if _, err := store.Stat(ctx, file.URL.Key); err == nil {
			return a.taken()
		}
	}
	return store.List(ctx, a.Output.URL.Key, func(adapters.Object) error { return a.taken() })
}

func (a *attempt) claim(ctx context.Context) error {
	store, err := a.Store(ctx, a.Output)
	if err != nil {
		return err
	}
	claim := a.Output.join(claimName)
	if err := a.Confirm(ctx); err != nil {
		return err
	}
	err = a.create(ctx, claim, strings.NewReader(a.Job), int64(len(a.Job)))
	created := err == nil
	if errors.Is(err, adapters.ErrExists) {
		var ours bool
		if ours, err = a.holdsClaim(ctx); err == nil && !ours {
			err = a.taken()
		}
	}
	if err != nil {
		return err
	}
	err = store.List(ctx, a.Output.URL.Key, func(o adapters.Object) error {
		if o.Key == claim.URL.Key || o.Key == a.Output.URL.Key {
			return nil
		}
		return a.taken()
	})
	// An attempt that wakes after its job has ended has no Retract to follow it.
	if created && errors.As(err, new(*Failure)) {
		return errors.Join(err, store.Delete(ctx, claim.URL.Key))
	}
	return err
}

func (a *attempt) holdsClaim(ctx context.Context) (bool, error) { return a.isClaimedBy(ctx, a.Job) }

func (a *attempt) isClaimedBy(ctx context.Context, job string) (bool, error) {
	body, err := a.open(ctx, a.Output, adapters.Object{Key: a.Output.join(claimName).URL.Key}, 0)
	if errors.Is(err, adapters.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer body.Close()
	holder, err := io.ReadAll(io.LimitReader(body, 100))
	return string(holder) == job, err
}

func (a *attempt) partPlace(p Piece) Place { return a.Output.join(a.Programs.PartName(p.Index)) }

// isPublished reports whether the output holds exactly this part.
func (a *attempt) isPublished(ctx context.Context, p Piece) (bool, error) {
	if a.Output.isOwnFile() {
		published, err := os.Stat(a.partPlace(p).URL.Path())
		own, ownErr := os.Stat(p.place().URL.Path())
		return err == nil && ownErr == nil && os.SameFile(published, own), nil
	}
	if p.place().isOwnFile() { // a standalone job takes no digests until it needs one
		own, err := os.Open(p.place().URL.Path())
		if err != nil {
			return false, err
		}
		defer own.Close()
		sum, err := adapters.Digest(sha256.New(), io.NewSectionReader(own, 0, p.Size))
		if p.SHA256 = hex.EncodeToString(sum); err != nil {
			return false, err
		}
	}
	body, err := a.openChecked(ctx, a.partPlace(p), p.Product)
	if err == nil {
		defer body.Close()
		_, err = io.Copy(io.Discard, body)
	}
	if errors.Is(err, adapters.ErrNotFound) || errors.As(err, new(*mismatch)) {
		return false, nil
	}
	return err == nil, err
}

func (a *attempt) publish(ctx context.Context) error {
	return inParallel(ctx, len(a.Pieces), largeTransfers, func(ctx context.Context, i int) error {
		part := a.Pieces[i]
		defer a.Progress(0)
		err := a.publishPart(ctx, part)
		if !errors.Is(err, adapters.ErrExists) && !errors.Is(err, os.ErrExist) {
			return err
		}
		if ours, err := a.isPublished(ctx, part); ours || err != nil {
			return err
		}
		return failf("something else wrote %s while the job ran; choose another output", a.partPlace(part).URL)
	})
}

func (a *attempt) publishPart(ctx context.Context, part Piece) error {
	if a.Output.isOwnFile() {
		return os.Link(part.place().URL.Path(), a.partPlace(part).URL.Path())
	}
	if err := a.Confirm(ctx); err != nil {
		return err
	}
	return a.move(ctx, part, a.partPlace(part))
}

func (a *attempt) seal(ctx context.Context) error {
	store, err := a.Store(ctx, a.Output)
	if err != nil {
		return err
	}
	success := a.Output.join(successName)
	ours, err := a.holdsClaim(ctx)
	if err != nil {
		return err
	}
	if !ours { // an earlier attempt has finished, unless someone removed the output
		_, err := store.Stat(ctx, success.URL.Key)
		return err
	}
	err = inParallel(ctx, len(a.Pieces), smallTransfers, func(ctx context.Context, i int) error {
		at := a.partPlace(a.Pieces[i])
		o, err := store.Stat(ctx, at.URL.Key)
		if err == nil && o.Size != a.Pieces[i].Size {
			return failf("%v", &mismatch{at.URL})
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := a.Confirm(ctx); err != nil {
		return err
	}
	if err := a.create(ctx, success, strings.NewReader(""), 0); err != nil && !errors.Is(err, adapters.ErrExists) {
		return err
	}
	return store.Delete(ctx, a.Output.join(claimName).URL.Key)
}

// retract removes what the job wrote to its output, and nothing else.
func (a *attempt) retract(ctx context.Context) error {
	store, err := a.Store(ctx, a.Output)
	if err != nil {
		return err
	}
	if ours, err := a.holdsClaim(ctx); !ours || err != nil {
		return err
	}
	ours, err := a.published(ctx, a.Pieces)
	if err != nil {
		return err
	}
	if err := a.remove(ctx, store, ours...); err != nil {
		return err
	}
	if err := store.Delete(ctx, a.Output.join(claimName).URL.Key); err != nil {
		return err
	}
	_ = store.Delete(ctx, a.Output.URL.Key) // the directory stays if others have written there
	return nil
}

// published returns the places of the parts that the output holds.
func (a *attempt) published(ctx context.Context, parts []Piece) ([]Place, error) {
	places := make([]Place, len(parts))
	err := inParallel(ctx, len(parts), largeTransfers, func(ctx context.Context, i int) error {
		ours, err := a.isPublished(ctx, parts[i])
		if ours {
			places[i] = a.partPlace(parts[i])
		}
		return err
	})
	return slices.DeleteFunc(places, func(p Place) bool { return p == Place{} }), err
}

func (a *attempt) remove(ctx context.Context, store *adapters.Store, places ...Place) error {
	return inParallel(ctx, len(places), largeTransfers, func(ctx context.Context, i int) error {
		if err := a.Confirm(ctx); err != nil {
			return err
		}
		return store.Delete(ctx, places[i].URL.Key)
	})
}

// withdraw removes an earlier job's output, _SUCCESS first. What someone else has put there
// stays, and then the claim that follows fails.
func (a *attempt) withdraw(ctx context.Context) error {
	store, err := a.Store(ctx, a.Output)
	if err != nil {
		return err
	}
	var parts []Piece
	for _, p := range a.Replaces.Parts {
		parts = append(parts, Piece{Product: p})
	}
	ours, err := a.published(ctx, parts)
	if err != nil {
		return err
	}
	if len(ours) == len(parts) {
		if err := a.remove(ctx, store, a.Output.join(successName)); err != nil {
			return err
		}
	} else if _, err := store.Stat(ctx, a.Output.join(successName).URL.Key); err == nil {
		return a.taken()
	}
	claimed, err := a.isClaimedBy(ctx, a.Replaces.Job)
	if err != nil {
		return err
	} else if claimed {
		ours = append(ours, a.Output.join(claimName))
	}
	return a.remove(ctx, store, ours...)
}
