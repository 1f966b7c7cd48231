-- Who had read a pruned message, as a JSON list, if the last link's log may lack their receipts.
ALTER TABLE pruned_mail ADD COLUMN owed_readers TEXT;
