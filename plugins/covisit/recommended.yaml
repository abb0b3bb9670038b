measure: jaccard
