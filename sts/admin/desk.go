package admin

import (
	"context"
	"encoding/json"
	"net/http"

	"hansa/internal/audit"
	"hansa/internal/database"
	"hansa/internal/desk"
	"hansa/sts/identity"
	"hansa/sts/upstream"
)

// A Desk answers the broker's questions, which package desk lists. Set every field.
type Desk struct {
	*API
	DB       *database.DB
	Upstream *upstream.Server
	// Find returns who has a name, or a refusal.
	Find func(ctx context.Context, name string) (identity.Principal, error)
	// Bearer returns whose token for the broker this is.
	Bearer func(ctx context.Context, token string) (identity.Principal, error)
}

// Mount adds the questions' routes.
func (d *Desk) Mount(mux *http.ServeMux) {
	answer(d, mux, desk.Audit, func(ctx context.Context, q audit.Query) (audit.Page, error) { return audit.Search(ctx, d.DB, q) })
	answer(d, mux, desk.People, d.person)
	answer(d, mux, desk.Applications, d.applications)
	answer(d, mux, desk.Trusts, d.trusts)
	answer(d, mux, desk.Rules, d.tryRules)
}

func answer[In, Out any](d *Desk, mux *http.ServeMux, question string, do func(context.Context, In) (Out, error)) {
	mux.HandleFunc("POST "+desk.Path+question, func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		ctx := r.Context()
		actor, err := d.caller(r)
		if identity.IsRefusal(err) {
			d.Trail.Refused(ctx, audit.Event{Action: "admin.ask", Actor: actor, Target: question}, err)
			writeError(w, http.StatusUnauthorized, "invalid_token", err.Error())
			return
		}
		if err == nil {
			if err = json.NewDecoder(r.Body).Decode(&in); err != nil {
				err = identity.Refuse("the question cannot be read: %s", err)
			} else {
				out, err = do(ctx, in)
			}
		}
		switch {
		case identity.IsRefusal(err):
			writeError(w, http.StatusBadRequest, "access_denied", err.Error())
		case err != nil:
			writeError(w, http.StatusServiceUnavailable, "server_error", d.Trail.Failed(ctx, err))
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(out)
		}
	})
}

func (d *Desk) person(ctx context.Context, n desk.Name) (desk.Person, error) {
	who, err := d.Find(ctx, n.Name)
	if err != nil {
		return desk.Person{}, err
	}
	p := desk.Person{Subject: who.ID(), Name: n.Name, Provider: who.Provider}
	now, err := d.Pipeline.Accept(ctx, who, false)
	if identity.IsRefusal(err) {
		p.Refused = err.Error()
		return p, nil
	}
	p.Name, p.Groups = now.Name, now.Groups
	return p, err
}
