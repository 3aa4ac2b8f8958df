-- Data sets and histories are stored as archives (core/base/archive.h). In `dataset_parts`, a group
-- of rows and a page of text are one each, and the description's pieces make one together.
-- server/store/legacy.c converts what is there, and then drops `legacy_history_blocks`.

DROP VIEW steps;
ALTER TABLE history_blocks RENAME TO legacy_history_blocks;

-- Each entry covers `span` steps (series 0) or epochs (series 1), and an archive has a vector for
-- each figure. With a span of 1 a block has 667 entries of `loss`, `learning_rate` and `grad_norm`.
-- With more it has 331, which sum those up: `loss_sum`, `loss_min`, `loss_max`, the last
-- `learning_rate` and the mean `grad_norm`.
CREATE TABLE history_blocks (
    job INTEGER NOT NULL REFERENCES jobs(key) ON DELETE CASCADE,
    series INTEGER NOT NULL,
    span INTEGER NOT NULL,
    block INTEGER NOT NULL, -- from 0
    entries BLOB NOT NULL,
    UNIQUE (job, series, span, block)
);

-- An archive of n steps has 99 + 12n bytes, and its vectors start at bytes 32, 64 + 4n and 92 + 8n,
-- counting from 1. SQL has no cast from bytes, so each float32 is put together from its hexadecimal
-- digits: 23 bits of fraction under 8 of exponent. None is negative.
CREATE VIEW steps AS
WITH RECURSIVE
    slots(slot) AS (SELECT 0 UNION ALL SELECT slot + 1 FROM slots WHERE slot < 666),
    digits(place, shift) AS (
        VALUES (1, 4), (2, 0), (3, 12), (4, 8), (5, 20), (6, 16), (7, 28), (8, 24)),
    packed AS (
        SELECT jobs.id AS job, block * 667 + slot + 1 AS step,
               (block * 667 + slot) / ((h.epoch_rows - 1) / h.batch_rows + 1) + 1 AS epoch,
               (SELECT json_group_array(iif(bits >> 23 & 255 = 255, NULL,
                           (bits % 0x800000 + 0x800000 * (bits >> 23 & 255 > 0))
                           * pow(2, max(bits >> 23 & 255, 1) - 150)))
                FROM (SELECT sum(instr('123456789ABCDEF', substr(hex(substr(
                                 entries,
                                 figure.value + 4 * (figure.key * (length(entries) - 99) / 12 + slot),
                                 4)), place, 1))
                                 << shift) AS bits
                      FROM json_each('[32, 64, 92]') AS figure, digits
                      GROUP BY figure.value)) AS figures
        FROM jobs
        JOIN histories AS h ON h.job = jobs.key
        JOIN history_blocks AS b ON b.job = jobs.key AND series = 0 AND span = 1
        CROSS JOIN slots
        WHERE block * 667 + slot < h.steps)
SELECT job, step, epoch, json_extract(figures, '$[0]') AS loss,
       json_extract(figures, '$[1]') AS learning_rate, json_extract(figures, '$[2]') AS grad_norm
FROM packed;
