package pipeline

import (
	"slices"

	"hansa/sts/identity"
	"hansa/sts/trust"
)

// Rehearsal returns the Request that someone's sign-in to a party would make now, to be given to Rehearse.
func (p *Pipeline) Rehearsal(party trust.Party, who identity.Principal) (Request, error) {
	if party.Policy == nil {
		return Request{}, identity.Refuse("%s is one of Hansa's own parties, which have no rules", party.Name)
	}
	who.AuthTime = p.Now()
	request := Request{Party: party, Person: &who}
	if party.XML == nil { // as the first of its clients would ask
		request.Party.Clients = append(slices.Clip(party.Clients), "rehearsal")
		request.Client = trust.Client{ID: request.Party.Clients[0]}
	}
	return request, nil
}
