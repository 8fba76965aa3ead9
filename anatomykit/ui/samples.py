"""The modules' examples in Slicer's Sample Data. This is imported at start-up, so it stays light."""

from typing import Any

import slicer


def offer_example(module: Any, title: str) -> None:
    """Register the module's example once Slicer has started. Its button opens the panel with the example loaded."""

    def open_example(_source: object) -> None:
        slicer.util.selectModule(module.moduleName)
        slicer.util.getModuleWidget(module.moduleName).panel.load_example()

    def register() -> None:
        import SampleData

        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="AnatomyKit",
            sampleName=title,
            uris=[],  # Sample Data takes the length of these two even when nothing is downloaded.
            fileNames=[],
            thumbnailFileName=module.resourcePath(f"Icons/{module.moduleName}.png"),
            customDownloader=open_example,
        )

    slicer.app.connect("startupCompleted()", register)
