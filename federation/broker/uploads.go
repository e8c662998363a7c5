package broker

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding"
	"errors"
	"fmt"
	"slices"
	"time"

	"hansa/federation"
	"hansa/federation/api"
	"hansa/federation/job"
	"hansa/federation/shipping"
	"hansa/internal/config"
	"hansa/internal/database"
)

// What the broker keeps of one person's uploads, so that the next job need not send them again.
const (
	uploadLife  = 7 * 24 * time.Hour
	uploadBytes = 2 * shipping.MaxUploaded
	uploadCount = 10 * shipping.MaxFiles
)

const unheld = ` NOT EXISTS (SELECT 1 FROM job_uploads j WHERE j.owner = uploads.owner AND j.sha256 = uploads.sha256)
	AND NOT EXISTS (SELECT 1 FROM feed_uploads f WHERE f.owner = uploads.owner AND f.sha256 = uploads.sha256) `

var errWrongDigest = config.Errorf("files", "a file changed while it was being sent; run the job again")

func (b *Broker) startUpload(ctx context.Context, who caller, u api.Upload) (has api.Received, err error) {
	if len(b.config.Load().AgreementsOf(who.Person)) == 0 {
		return has, federation.Refuse("no agreement lets %s use any site; ask an operator to allow one of your groups", who.Name)
	}
	if err := shipping.CheckUploads([]shipping.File{{Size: u.Size}}); err != nil {
		return has, config.Within("files", err)
	}
	if u.Size == 0 && u.SHA256 != fmt.Sprintf("%x", sha256.Sum256(nil)) {
		return has, errWrongDigest
	}
	err = b.db.Tx(ctx, func(tx *database.Tx) error {
		if err := tx.Lock(ctx, submissions); err != nil {
			return err
		}
		var size int64
		err := tx.QueryRow(ctx, `UPDATE uploads SET used = $1 WHERE owner = $2 AND sha256 = $3 RETURNING size, received`,
			now(), who.Subject, u.SHA256).Scan(&size, &has.Bytes)
		if err == nil && size != u.Size {
			return problemf(errConflict, "you have announced another size for the file with this digest")
		} else if !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		if err := makeRoom(ctx, tx, who, u.Size); err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `INSERT INTO uploads VALUES ($1, $2, $3, 0, $4, $5)`, who.Subject, u.SHA256, u.Size, []byte{}, now())
		return err
	})
	return has, err
}

// makeRoom removes the person's least recently used uploads until another fits.
func makeRoom(ctx context.Context, tx *database.Tx, who caller, size int64) error {
	for {
		var count, bytes int64
		err := tx.QueryRow(ctx, `SELECT COUNT(*), COALESCE(SUM(size), 0) FROM uploads WHERE owner = $1`, who.Subject).Scan(&count, &bytes)
		if err != nil || count < uploadCount && bytes+size <= uploadBytes {
			return err
		}
		removed, err := database.Changed(ctx, tx, `DELETE FROM uploads WHERE owner = $1 AND sha256 =
			(SELECT sha256 FROM uploads WHERE owner = $1 AND`+unheld+`ORDER BY used LIMIT 1)`, who.Subject)
		if err != nil {
			return err
		} else if !removed {
			return problemf(errTooMany, "your running jobs' files fill your %d GiB; wait for some, or put the files in a store", uploadBytes>>30)
		}
	}
}

func chunkLabel(digest string, offset int64) string {
	return fmt.Sprint("the file ", digest, " from ", offset)
}

// addChunk ignores a chunk that is not the next, so a repeat does no harm.
func (b *Broker) addChunk(ctx context.Context, who caller, digest string, offset int64, data []byte) (has api.Received, err error) {
	wrong := false
	err = b.db.Tx(ctx, func(tx *database.Tx) error {
		var size int64
		var state []byte
		err := tx.QueryRow(ctx, `UPDATE uploads SET used = $1 WHERE owner = $2 AND sha256 = $3 RETURNING size, received, hash`,
			now(), who.Subject, digest).Scan(&size, &has.Bytes, &state)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			return problemf(errNotFound, "you have announced no file with this digest")
		case err != nil || offset != has.Bytes || offset == size:
			return err
		case int64(len(data)) != min(api.ChunkSize, size-offset):
			return config.Errorf("files", "the chunk at %d should have %d bytes", offset, min(api.ChunkSize, size-offset))
		}
		hash := sha256.New()
		if offset > 0 {
			if err := hash.(encoding.BinaryUnmarshaler).UnmarshalBinary(state); err != nil {
				return err
			}
		}
		hash.Write(data)
		has.Bytes += int64(len(data))
		if wrong = has.Bytes == size && fmt.Sprintf("%x", hash.Sum(nil)) != digest; wrong {
			_, err := tx.Exec(ctx, `DELETE FROM uploads WHERE owner = $1 AND sha256 = $2`, who.Subject, digest)
			return err
		}
		if state, err = hash.(encoding.BinaryMarshaler).MarshalBinary(); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `INSERT INTO upload_chunks VALUES ($1, $2, $3, $4)`, who.Subject, digest, offset,
			b.box.Seal(chunkLabel(digest, offset), data)); err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `UPDATE uploads SET received = $1, hash = $2 WHERE owner = $3 AND sha256 = $4`, has.Bytes, state, who.Subject, digest)
		return err
	})
	if err == nil && wrong {
		err = errWrongDigest
	}
	return has, err
}

// holdUploads keeps a new job's or feed's files until it ends. Its owner must have sent
// them whole, since a site's cache gives a file to any task that names its digest.
func holdUploads(ctx context.Context, tx *database.Tx, owner, insert, id string, files []job.File) error {
	for _, f := range files {
		if f.InStore() {
			continue
		}
		whole, err := database.Changed(ctx, tx, `UPDATE uploads SET used = $1 WHERE owner = $2 AND sha256 = $3 AND size = $4 AND received = size`,
			now(), owner, f.SHA256, f.Size)
		if err != nil {
			return err
		} else if !whole {
			return config.Errorf("files", "%s has not been uploaded", f.Name)
		}
		if _, err := tx.Exec(ctx, insert+` VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, id, owner, f.SHA256); err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) chunk(ctx context.Context, agent Agent, r api.ChunkRequest) (data []byte, err error) {
	task, err := b.leased(ctx, b.db, agent.ID, r.Lease)
	if err != nil {
		return nil, err
	}
	err = sql.ErrNoRows
	if slices.ContainsFunc(task.Files, func(f job.File) bool { return f.SHA256 == r.SHA256 }) {
		err = b.db.QueryRow(ctx, `SELECT sealed FROM upload_chunks c JOIN job_uploads j ON j.owner = c.owner AND j.sha256 = c.sha256
			WHERE j.job = $1 AND j.sha256 = $2 AND c.start = $3`, task.Job, r.SHA256, r.Offset).Scan(&data)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return nil, problemf(errNotFound, "the task has no such file or chunk")
	} else if err != nil {
		return nil, err
	}
	return b.box.Open(chunkLabel(r.SHA256, r.Offset), data)
}

func (b *Broker) expireUploads(ctx context.Context) error {
	return b.db.Tx(ctx, func(tx *database.Tx) error {
		if err := tx.Lock(ctx, submissions); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `DELETE FROM uploads WHERE used < $1 AND`+unheld, now()-uploadLife.Milliseconds())
		return err
	})
}
